"""Tables for a manuscript: LaTeX and Word."""

import re
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from trajmix.report.blocks import WRAPPING, Table
from trajmix.report.words import printable

_SPECIAL = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # or a row's end would take them for its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "-": "-{}",  # two would join into a dash
}
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern}
\usepackage[landscape,margin=2cm]{geometry}
\usepackage{array,booktabs,longtable}
\setlength{\LTpre}{18pt}
\setlength{\LTpost}{3pt}
\begin{document}"""
_PROSE_SHARE = 0.92  # of the line, less the columns that do not wrap
_CHARACTER = 0.0068  # of the line
_CELL_MARGINS, _LINE_CM = 0.02, 25.7  # in Word


def latex_text(text: str) -> str:
    return re.sub(r"-\{\}(?!-)", "-", printable(text).translate(str.maketrans(_SPECIAL)))


def to_latex(tables: Sequence[Table]) -> str:
    """A whole document, from which each table can be copied."""
    return "\n\n".join([_PREAMBLE, *map(_latex_table, tables), "\\end{document}\n"])


def _latex_table(table: Table) -> str:
    def line(cells: Sequence[str], bold: bool = False) -> str:
        return " & ".join(rf"\textbf{{{cell}}}" if bold else cell for cell in cells) + r" \\"

    def escaped(row: Sequence[str]) -> list[str]:
        cells = zip(table.columns, map(latex_text, row), strict=True)
        return [re.sub(r"(?<!\w)-(?=\d)", "$-$", cell) if column.role == "number" else cell for column, cell in cells]

    return "\n".join(
        [
            r"{\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\begin{{longtable}}{{{_alignment(table)}}}",
            rf"\caption{{{latex_text(table.title)}}}\label{{tab:{table.name}}} \\",
            *(header := [r"\toprule", line([latex_text(column.heading) for column in table.columns]), r"\midrule"]),
            r"\endfirsthead",
            *header,
            r"\endhead",
            *(line(escaped(row), place in table.marked) for place, row in enumerate(table.rows)),
            r"\bottomrule",
            r"\end{longtable}",
            rf"\centering {latex_text(table.footnote)}\par}}",
        ]
    )


def _line_shares(table: Table) -> list[float]:
    """Columns of prose share the width that the others leave, but take no more than they need."""
    widths = [2 + max(map(len, [column.heading, *column.cells])) for column in table.columns]
    wraps = [column.role in WRAPPING for column in table.columns]
    prose = sum(compress(widths, wraps))
    left = max(0.15, _PROSE_SHARE - _CHARACTER * (sum(widths) - prose))
    scale = min(_CHARACTER, left / max(prose, 1))
    return [width * (scale if wrap else _CHARACTER) for width, wrap in zip(widths, wraps, strict=True)]


def _alignment(table: Table) -> str:
    return "".join(
        rf">{{\raggedright\arraybackslash}}p{{{share:.2f}\linewidth}}"
        if column.role in WRAPPING
        else "rl"[column.role == "name"]
        for share, column in zip(_line_shares(table), table.columns, strict=True)
    )


def write_word(tables: Sequence[Table], path: Path) -> None:
    """Needs python-docx, from the `word` extra."""
    import docx
    from docx.enum.section import WD_ORIENT
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import OxmlElement
    from docx.shared import Cm, Pt

    document = docx.Document()
    page = document.sections[0]
    page.orientation, page.page_width, page.page_height = WD_ORIENT.LANDSCAPE, Cm(29.7), Cm(21)
    page.left_margin = page.right_margin = Cm(2)
    document.styles["Normal"].font.size = Pt(9)
    for number, table in enumerate(tables, 1):
        document.add_paragraph(
            f"Table {number}. {printable(table.title)}", "Caption"
        ).paragraph_format.keep_with_next = True
        rows = [[column.heading for column in table.columns], *table.rows]
        grid = document.add_table(len(rows), len(table.columns), "Table Grid")
        shares = [share + _CELL_MARGINS for share in _line_shares(table)]
        widths = [Cm(_LINE_CM * share / max(1, sum(shares))) for share in shares]
        for own, width in zip(grid.columns, widths, strict=True):
            own.width = width
        grid.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # repeated on every page
        for place, (row, texts) in enumerate(zip(grid.rows, rows, strict=True), -1):
            for cell, column, text, width in zip(row.cells, table.columns, texts, widths, strict=True):
                cell.width, paragraph = width, cell.paragraphs[0]  # Word goes by the cells, others by the columns
                run = paragraph.add_run(printable(text))
                if place < 0 or place in table.marked:
                    run.bold = True
                if column.role == "number":
                    paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
        document.add_paragraph(printable(table.footnote))
    document.save(str(path))
