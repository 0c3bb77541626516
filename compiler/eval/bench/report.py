"""This writes a benchmark as a page, or as its chart alone. Neither needs a script or another file."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from agentx.compiler.eval.bench.results import Benchmark, Row
from agentx.compiler.reports.page import check_page, save_page

COLUMNS = ("", "accuracy", "mean s", "p50", "p95", "worst", "speed", "tokens a step", "won", "lost", "errors")
_DETAILS = ("", "prefill s", "decode s", "outside the engine", "prefilled tokens", "plan tokens", "steps", "worst/warm")
_COLOURS = {"prefill": "#3f6fb5", "decode": "#e08a2e", "floor": "#8a9099"}
_LEGEND = {"prefill": "reading the prompt", "decode": "writing the plan", "floor": "both in one batch"}
_LABELS = {"peer": "llama-server, the usual way", "tuned": "llama-server, fine-tuned"}
_MAX_LABEL = 24
_WIDTH, _LEFT, _BAR, _TOP, _STEP = 780, 195, 380, 62, 28
_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;max-width:60em;margin:2em auto;padding:0 1em;color:#1f2328}"
    "table{border-collapse:collapse;margin:1em 0}td,th{padding:.2em .7em;text-align:right;border-bottom:1px solid #ddd}"
    "td:first-child{text-align:left}svg{max-width:100%;height:auto}"
)


def check_report(path: Path) -> None:
    check_page(path, (".html", ".htm", ".svg"))


def write_report(result: Benchmark, path: Path) -> None:
    save_page(path, chart(result) if path.suffix.lower() == ".svg" else _page(result))


def cells(name: str, row: Row) -> list[str]:
    return [
        name,
        _number(row.accuracy, ".3f"),
        *(f"{seconds:.3f}" for seconds in (row.mean, row.p50, row.p95, row.worst)),
        f"{row.speedup:.2f}x",
        _number(row.tokens_a_step, ".1f"),
        *(_number(number, "d") for number in (row.won, row.lost, row.errors)),
    ]


def chart(result: Benchmark) -> str:
    scale = _BAR / (max(row.mean for row in result.rows.values()) or 1)
    title = f"Seconds a request: {result.model}, mean of {result.requests:,}"
    parts = [_text(12, 22, title, 'font-weight="600" font-size="15"')]
    for number, part in enumerate(part for part in _COLOURS if part != "floor" or "floor" in result.rows):
        left = _LEFT + 160.0 * number
        parts += [_box(left, 35, 11, 11, part), _text(left + 16, 45, _LEGEND[part])]
    for number, (name, row) in enumerate(sorted(result.rows.items(), key=lambda item: -item[1].mean)):
        top = _TOP + number * _STEP
        left = float(_LEFT)
        weight = 'font-weight="700"' * (name == "agentx")
        for part, share in _shares(row).items():
            parts.append(_box(left, top, share * row.mean * scale, 20, part))
            left += share * row.mean * scale
        right = "" if row.accuracy is None else f"{row.accuracy:.0%} right"
        facts = [f"{row.mean:.3f} s", f"{row.speedup:.1f}\u00d7", right]
        label = "mlx-lm" if result.modes.get(name) == "mlx-lm" else _LABELS.get(name, name[-_MAX_LABEL:])
        parts.append(_text(_LEFT - 8, top + 15, label, f'text-anchor="end" {weight}'))
        parts.append(_text(left + 8, top + 15, " \u00b7 ".join(filter(None, facts)), weight))
    height = _TOP + len(result.rows) * _STEP + 6
    if result.baseline != result.model:
        parts.append(_text(12, height + 10, f"The baseline runs {result.baseline}."))
        height += _STEP
    shapes = "\n".join(parts)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}" '
        f'role="img" font-family="system-ui,sans-serif" font-size="13" fill="#1f2328">\n'
        f'<title>{escape(title)}</title>\n<rect width="100%" height="100%" rx="6" fill="#fff"/>\n{shapes}\n</svg>\n'
    )


def _page(result: Benchmark) -> str:
    split = [
        [
            name,
            *(_number(seconds, ".3f") for seconds in (row.prefill, row.decode)),
            f"{row.outside:.1%}",
            *(_number(count, ".1f") for count in (row.prefilled_tokens, row.output_tokens, row.steps)),
            f"{row.worst_ratio:.2f}",
        ]
        for name, row in result.rows.items()
    ]
    facts = [f"Bundle {result.bundle}", f"The baseline runs {result.baseline}", result.setup]
    facts += [f"{row}: {mode}" for row, mode in result.modes.items()]
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>agentx bench</title>\n'
        f"<style>{_STYLE}</style>\n<h1>Where the time goes</h1>\n{chart(result)}"
        f"{_table([COLUMNS, *(cells(name, row) for name, row in result.rows.items())])}"
        f"<p>Speed, won and lost are against {'warm' if 'warm' in result.rows else 'peer'}. "
        "The split below is over the requests that got a plan.</p>\n"
        f"{_table([_DETAILS, *split])}<p>{'<br>'.join(map(escape, facts))}</p>\n</html>\n"
    )


def _shares(row: Row) -> dict[str, float]:
    if row.prefill is None or row.decode is None:
        return {"floor": 1.0}
    return {"prefill": row.prefill / (row.prefill + row.decode), "decode": row.decode / (row.prefill + row.decode)}


def _table(rows: Sequence[Sequence[str]]) -> str:
    tags = ["th", *["td"] * (len(rows) - 1)]
    lines = ["".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) for tag, row in zip(tags, rows, strict=True)]
    return "<table>\n" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>\n"


def _box(left: float, top: int, width: float, height: int, part: str) -> str:
    return f'<rect x="{left:.1f}" y="{top}" width="{width:.1f}" height="{height}" fill="{_COLOURS[part]}"/>'


def _text(left: float, top: int, text: str, attributes: str = "") -> str:
    return f'<text x="{left:.1f}" y="{top}" {attributes}>{escape(text)}</text>'


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)
