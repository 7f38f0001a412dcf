"""`drodsl lsp` as a process, under pygls's client."""

import asyncio
import sys

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from drodsl.ui.cli import main

# The first name is one character, two UTF-16 units and four bytes. U+2028 ends no line.
X = "\U0001d465"
MODEL = f'\ufeffvar {X}[2]; param eps = 0.5 # ``` \u2028\r\ndata t = "t.csv"\r\nminimize l2({X}) + epz\r\n'
HOVERS = {
    "markdown": f"```dro\nl2({X})\n```\n\nA single number\n\nConvex in the decisions",
    "plaintext": f"A single number; Convex in the decisions\nl2({X})",
}


async def session(folder, encoding, units, markup):
    client, published = LanguageClient("test", "1"), asyncio.Queue()

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def receive(params):
        published.put_nowait(params)

    def place(line, start, stop):
        return types.Range(types.Position(line, start), types.Position(line, stop))

    async def change(text, version):
        whole = types.TextDocumentContentChangeWholeDocument(text)
        versioned = types.VersionedTextDocumentIdentifier(version=version, uri=uri)
        client.text_document_did_change(types.DidChangeTextDocumentParams(versioned, [whole]))
        found = await published.get()
        assert found.version == version
        return list(found.diagnostics)

    uri, wide, mark = (folder / "m.dro").as_uri(), units(X), units("\ufeff")
    document = types.TextDocumentIdentifier(uri)
    await client.start_io(sys.executable, "-m", "drodsl", "lsp", "--stdio")
    try:
        general = types.GeneralClientCapabilities(position_encodings=encoding and [encoding])
        texts = types.TextDocumentClientCapabilities(
            hover=types.HoverClientCapabilities(content_format=[markup])
        )
        greeting = await client.initialize_async(
            types.InitializeParams(types.ClientCapabilities(general=general, text_document=texts))
        )
        assert greeting.capabilities.position_encoding == (encoding or "utf-16")
        client.initialized(types.InitializedParams())

        client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "dro", 1, MODEL))
        )
        (fault,) = (await published.get()).diagnostics
        assert (fault.code, fault.range) == ("name", place(2, 16 + wide, 19 + wide))
        assert "did you mean `eps`?" in fault.message

        assert await change(MODEL.replace("epz", "eps"), 2) == []
        found = await client.text_document_hover_async(types.HoverParams(document, types.Position(2, 9)))
        assert (found.contents.kind, found.contents.value) == (markup, HOVERS[markup])
        assert found.range == place(2, 9, 13 + wide)
        target = await client.text_document_definition_async(
            types.DefinitionParams(document, types.Position(2, 99))
        )
        assert (target.uri, target.range) == (uri, place(0, mark + 15 + wide, mark + 18 + wide))

        assert [f.code for f in await change(MODEL + f"random {X}s = t[pr", 3)] == ["syntax"]
        cursor = types.Position(3, 15 + wide)
        items = await client.text_document_completion_async(types.CompletionParams(document, cursor))
        assert [item.text_edit.new_text for item in items] == ["except", "price", '"a b"']
        assert items[1].text_edit.range == place(3, 13 + wide, 15 + wide)

        await change('data t = "```"; report r = t', 4)
        found = await client.text_document_hover_async(types.HoverParams(document, types.Position(0, 5)))
        assert markup == "plaintext" or found.contents.value.startswith('````dro\ndata t = "```"\n````\n')

        client.text_document_did_close(types.DidCloseTextDocumentParams(document))
        assert not (await published.get()).diagnostics
        assert await client.text_document_hover_async(types.HoverParams(document, cursor)) is None
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()


@pytest.mark.parametrize(
    ("encoding", "units", "markup"),
    [
        (None, lambda text: len(text.encode("utf-16-le")) // 2, "markdown"),
        ("utf-8", lambda text: len(text.encode()), "plaintext"),
    ],
)
def test_a_session(tmp_path, encoding, units, markup):
    folder = tmp_path / "my módels"
    folder.mkdir()
    (folder / "t.csv").write_text("price,a b\n1,2\n")
    asyncio.run(asyncio.wait_for(session(folder, encoding, units, markup), 120))


def test_without_the_extra(monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert main(["lsp"]) == 2
    assert '".[lsp]"' in capfd.readouterr().err
