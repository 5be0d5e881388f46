"""Showing a written page or picture in a notebook."""

import html
from pathlib import Path
from typing import TYPE_CHECKING

# A notebook stores what it shows, and gets slow to open and to save.
_MOST_BYTES = 40_000_000
# Without `allow-same-origin`, the page cannot reach the notebook.
_FRAME = (
    '<iframe srcdoc="{page}" title="{title}" sandbox="allow-scripts allow-downloads" '
    'style="width: 100%; height: 640px; border: 1px solid #d7dce6"></iframe>'
)

# Before Python 3.12, only the system's own kind of path can be subclassed.
if TYPE_CHECKING:
    _SystemPath = Path
else:
    _SystemPath = type(Path())


class InlinePath(_SystemPath):
    """The path of a page or a picture. A notebook shows the file itself."""

    def _repr_html_(self) -> str | None:
        if self.suffix.lower() not in (".html", ".htm") or not self.is_file():
            return None
        name = html.escape(str(self))
        if self.stat().st_size > _MOST_BYTES:
            return f"<p><code>{name}</code> is too large to show here. Open it in a browser.</p>"
        return _FRAME.format(page=html.escape(self.read_text(encoding="utf-8")), title=name)

    def _repr_png_(self) -> bytes | None:
        return self.read_bytes() if self.suffix.lower() == ".png" and self.is_file() else None
