"""The language server: it translates between the protocol's positions and messages and drodsl's."""

import re
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from drodsl.base.diagnostics import Diagnostic, Span
from drodsl.ui.editor.completion import complete
from drodsl.ui.editor.document import Document
from drodsl.ui.editor.hover import Hover, hover
from drodsl.ui.editor.outline import outline


class Server(LanguageServer):
    """The server takes whole texts and counts lines itself: pygls also ends one at a form feed or U+2028."""

    def __init__(self) -> None:
        super().__init__("drodsl", version("drodsl"), types.TextDocumentSyncKind.Full)
        self.documents: dict[str, Document] = {}

    def refresh(self, uri: str) -> None:
        opened = self.workspace.get_text_document(uri)
        path = to_fs_path(uri) if uri.startswith("file:") else None
        document = self.documents[uri] = Document(opened.source, Path(path).parent if path else None)
        # A new file is not yet a mistake.
        faults = [
            self._diagnostic(document, fault) for fault in document.diagnostics if opened.source.strip()
        ]
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, faults, opened.version))

    def _diagnostic(self, document: Document, fault: Diagnostic) -> types.Diagnostic:
        message = "\n".join(filter(None, (fault.message, fault.label, fault.help and f"help: {fault.help}")))
        place = self.range(document, fault.span or Span(document.source, 0, 0))
        return types.Diagnostic(place, message, types.DiagnosticSeverity.Error, fault.code, source="drodsl")

    def range(self, document: Document, span: Span) -> types.Range:
        def position(offset: int) -> types.Position:
            place = Span(document.source, offset, offset)
            before = document.rows[place.line - 1][: place.column - 1]
            return types.Position(place.line - 1, self.workspace.position_codec.client_num_units(before))

        return types.Range(position(span.start), position(span.stop))

    def offset(self, document: Document, position: types.Position) -> int:
        if position.line >= len(document.rows):
            return len(document.source.text)
        offset, left = sum(map(len, document.rows[: position.line])) + position.line, position.character
        for character in document.rows[position.line]:
            left -= self.workspace.position_codec.client_num_units(character)
            if left < 0:
                break
            offset += 1
        return offset


server = Server()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def _changed(params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
    server.refresh(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: types.DidCloseTextDocumentParams) -> None:
    server.documents.pop(params.text_document.uri, None)
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))


@server.feature(types.TEXT_DOCUMENT_HOVER)
def _hover(params: types.HoverParams) -> types.Hover | None:
    document = server.documents.get(params.text_document.uri)
    if document is None or (found := hover(document, server.offset(document, params.position))) is None:
        return None
    texts = server.client_capabilities.text_document
    formats = texts.hover.content_format if texts and texts.hover else None
    is_plain = formats and types.MarkupKind.Markdown not in formats
    return types.Hover((_plain if is_plain else _markdown)(found), server.range(document, found.span))


def _plain(found: Hover) -> types.MarkupContent:
    """The facts come first, since Emacs echoes one line."""
    facts = "; ".join(found.facts).replace(":;", ":")
    return types.MarkupContent(types.MarkupKind.PlainText, f"{facts}\n{found.code}")


def _markdown(found: Hover) -> types.MarkupContent:
    # The user's text stays text: no run of backticks in it can close the fence.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", found.code))])
    parts = [f"{fence}dro\n{found.code}\n{fence}", *(re.sub(r"([*_])", r"\\\1", f) for f in found.facts)]
    return types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(parts))


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def _definition(params: types.DefinitionParams) -> types.Location | None:
    document = server.documents.get(params.text_document.uri)
    if document is None or (span := document.definition(server.offset(document, params.position))) is None:
        return None
    return types.Location(params.text_document.uri, server.range(document, span))


@server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def _outline(params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    if (document := server.documents.get(params.text_document.uri)) is None:
        return []
    places = ((entry, server.range(document, entry.name.span)) for entry in outline(document))
    return [
        types.DocumentSymbol(entry.name.text, types.SymbolKind[entry.icon], place, place, entry.kind)
        for entry, place in places
    ]


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["[", "(", '"']))
def _completion(params: types.CompletionParams) -> list[types.CompletionItem]:
    if (document := server.documents.get(params.text_document.uri)) is None:
        return []
    span, choices = complete(document, server.offset(document, params.position))
    place, is_quoted = server.range(document, span), span.text.startswith(('"', "'"))
    return [
        types.CompletionItem(
            choice.label,
            kind=types.CompletionItemKind[choice.kind.value],
            detail=choice.detail or None,
            filter_text=choice.insertion if is_quoted else None,
            text_edit=types.TextEdit(place, choice.insertion or choice.label),
        )
        for choice in choices
    ]
