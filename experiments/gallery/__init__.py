"""The gallery of docs/gallery.md: a line and a picture for each bundled model."""
