"""Pages that are one HTML file, and need nothing else.

A page's folder holds `body.html`, `style.css`, `main.js` and any other JavaScript modules. They
import each other as "page/NAME.js", and the modules of this folder as "shared/NAME.js".
"""

import base64
import html
import json
from pathlib import Path

_SHARED = Path(__file__).parent
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; "
    "img-src data: blob:; media-src data: blob:; base-uri 'none'; form-action 'none'"
)
_TEMPLATE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="harken">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
{body}<script id="data" type="application/json">{data}</script>
<script type="importmap">{modules}</script>
<script type="module">import "page/main.js";</script>
</body>
</html>
"""


def offline_page(folder: Path, title: str, data: object, *, calls_server: bool = False) -> str:
    """The HTML of the page in `folder`. Its scripts get `data`, which is anything that JSON holds.

    The page can reach no address, except with `calls_server` the one that it came from.
    """
    modules = _modules(_SHARED, "shared") | _modules(folder, "page")
    return _TEMPLATE.format(
        policy=f"{_POLICY}; connect-src 'self'" if calls_server else _POLICY,
        # A file's name may hold bytes that are not UTF-8.
        title=html.escape(title).encode(errors="replace").decode(),
        style=_read(_SHARED / "base.css") + _read(folder / "style.css"),
        body=_read(folder / "body.html"),
        # With no "<" in the data, no name can end its script element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        modules=json.dumps({"imports": modules}),
    )


def base64_text(content: bytes) -> str:
    """Bytes as text for a page's data, which `bytesOf` in page.js turns back."""
    return base64.b64encode(content).decode()


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64_text(content)}"


def _modules(folder: Path, prefix: str) -> dict[str, str]:
    return {
        f"{prefix}/{path.name}": data_url("text/javascript", path.read_bytes())
        for path in sorted(folder.glob("*.js"))
    }


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
