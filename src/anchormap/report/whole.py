"""A result's page, with its figures as files."""

from pathlib import Path

from anchormap.report.explaining.calculator import calculator, calculator_page
from anchormap.report.explaining.page import explain_page
from anchormap.report.explaining.performance import validation_page
from anchormap.report.explaining.sheet import patient_page
from anchormap.report.figures import Picture, with_figures
from anchormap.report.organizing.appeal_page import appeal_page
from anchormap.report.organizing.atlas_page import atlas_page
from anchormap.report.organizing.comparison_page import comparison_page
from anchormap.runtime import Runtime
from anchormap.workflows.explaining.explanation import Explanation
from anchormap.workflows.explaining.validation import Validation
from anchormap.workflows.organizing.atlas import Atlas
from anchormap.workflows.organizing.comparison import Comparison
from anchormap.workflows.result import Result
from anchormap.workflows.sheets import Sheets


def _page(result: Result, draft: Path, runtime: Runtime) -> tuple[str, list[Picture]]:
    if isinstance(result, Atlas):
        return atlas_page(result)
    if isinstance(result, Comparison):
        return comparison_page(result)
    if isinstance(result, Validation):
        return validation_page(result)
    if isinstance(result, Sheets):
        return appeal_page(result) if result.summary["of"] == "organize" else patient_page(result)
    assert isinstance(result, Explanation)
    if form := calculator(result):
        (draft / "calculator.html").write_text(calculator_page(result, form), encoding="utf-8")
    return explain_page(result, form, runtime)


def write_report(result: Result, draft: Path, runtime: Runtime) -> None:
    page, pictures = _page(result, draft, runtime)
    svgs = runtime.forked("Figures", [picture.draw for picture in pictures])
    drawn = {picture.name: svg for picture, svg in zip(pictures, svgs, strict=True)}
    (draft / "report.html").write_text(with_figures(page, drawn), encoding="utf-8")
    (draft / "figures").mkdir()
    for name, svg in drawn.items():
        (draft / "figures" / f"{name}.svg").write_text(svg, encoding="utf-8")
