"""Read a map or a study in the app's storage format 1, without loading its pickle.

The findings come from `report.html`, and the tables and figures from their files. The job's key is
the `repr` of its request, which is parsed and never evaluated. The names that are matched here are
those in the stored text, so they must not follow later renames.
"""

import ast
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder

import pandas as pd

from aml.app.job_directory import Job
from aml.app.result_files import translate_read_errors
from aml.app.stored_report import StoredReport
from aml.reports.report import Report

_VOID_TAGS = ("meta", "link", "img", "input")  # those in the template that have no end tag
_PATH_OPTIONS = ("compositions", "patterns", "labels", "poni")


class _PageParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.builder.start(tag, {name: value or "" for name, value in attrs})
        if tag in _VOID_TAGS:
            self.builder.end(tag)

    def handle_endtag(self, tag: str) -> None:
        self.builder.end(tag)

    def handle_data(self, data: str) -> None:
        self.builder.data(data)


def read_report(directory: Path) -> StoredReport:
    with translate_read_errors(directory):
        text = (directory / "report.html").read_text("utf-8")
        if "</main>" not in text:
            raise ValueError("report.html is truncated.")
        parser = _PageParser()
        parser.feed(text)
        [main] = parser.builder.close().iter("main")
        return StoredReport(_parse_report(main, directory), _find_images(main, directory))


def _get_text(element: Element) -> str:
    return "".join(element.itertext())


def _parse_report(main: Element, directory: Path) -> Report:
    heading, warnings, summary_tables = "", [], {}
    sections: dict[str, list[str]] = {}
    for element in main:
        match element.tag, element.get("class"):
            case "h2" | "h3", _:
                heading = _get_text(element)
            case "p", "caution" if "hidden" not in element.attrib:
                warnings.append(_get_text(element))
            case "p", "lead":
                sections[heading] = [_get_text(element)]
            case "ul", _:
                sections.setdefault(heading, []).extend(map(_get_text, element))
            case "div", "wide":
                columns, *rows = ([*map(_get_text, row)] for row in element.iter("tr"))
                summary_tables[heading] = pd.DataFrame(rows, columns=columns)
    listed_names = [line.partition(".csv, ")[0] for line in sections.pop("Tables", [])]
    csv_files = {file.stem: file for file in directory.glob("*.csv")}
    tables = {name: _read_table(csv_files[name]) for name in listed_names if name in csv_files}
    return replace(
        Report(main.findtext("h1", ""), sections.pop("Findings"), tables, {}),
        files={file.name: file.read_text("utf-8") for file in directory.glob("[!.]*.json")},
        cautions=warnings,
        summary_tables=summary_tables,
        sections=sections,
    )


def _read_table(path: Path) -> pd.DataFrame:
    """Only an empty cell is missing, and an id such as `007` or `NA` stays text."""
    return pd.read_csv(path, dtype={"id": str}, keep_default_na=False, na_values=[""])


def _find_images(main: Element, directory: Path) -> dict[str, str]:
    """Captions by file stem, in page order. The page embeds its figures without their names."""
    stems = {file.read_bytes(): file.stem for file in sorted(directory.glob("*.png"))}
    captions = {
        stems[content]: image.attrib["alt"]
        for image in main.iter("img")
        if (content := b64decode(image.attrib["src"].partition(",")[2])) in stems
    }
    return captions | {stem: "" for stem in stems.values() if stem not in captions}


def read_request(job: Job) -> dict[str, Any]:
    """Return the job's request as format 2 represents it."""
    kind, key, uploads = job.metadata["kind"], job.metadata["key"], job.directory.parent / "uploads"
    with translate_read_errors(job.directory):
        if kind == "map":
            order, _, input_state = key.rpartition(" ")
            return _parse_expression(order, uploads) | {"input_state": int(input_state)}
        match kind, _parse_expression(key, uploads):
            case "few-shot", [source, fingerprint, all_sites, controls, subsets]:
                return {
                    "source": source,
                    "fingerprint": fingerprint,
                    "all_sites": all_sites,
                    "controls": controls,
                    "subsets": subsets,
                }
            case "compare", [source, fingerprint, kernels, acquisitions, seeds, options]:
                return {
                    "source": source,
                    "fingerprint": fingerprint,
                    "kernels": kernels,
                    "acquisitions": acquisitions,
                    "seeds": seeds,
                    "methods": options["method"],
                    "budget": options["budget"],
                    "phases": options["phases"],
                }
            case "study", [tool, [data, fingerprint, target, has_classes], options]:
                problem = {
                    "table" if isinstance(data, str) else "source": data,
                    "fingerprint": fingerprint,
                    "target": target,
                    "has_classes": has_classes,
                }
                return {"tool": tool, "problem": problem, "options": options}
        raise ValueError(f"the key {key!r} is not that of a job of kind {kind!r}.")


def _parse_expression(text: str, uploads: Path) -> Any:
    return _convert_node(ast.parse(text, mode="eval").body, uploads)


def _convert_node(node: ast.expr, uploads: Path) -> Any:
    """Like `ast.literal_eval`, but a path becomes a string, and a dataclass a dictionary."""
    match node:
        case ast.Tuple(items) | ast.List(items):
            return [_convert_node(item, uploads) for item in items]
        case ast.Call(ast.Name("PosixPath" | "WindowsPath"), [ast.Constant(str(path))]):
            return _relocate_upload(path, uploads)
        case ast.Call(ast.Name("Order"), [], keywords):
            return {keyword.arg: _convert_node(keyword.value, uploads) for keyword in keywords}
        case ast.Call(ast.Name("Source"), [], keywords):
            return {
                keyword.arg: _relocate_upload(value, uploads)
                if keyword.arg in _PATH_OPTIONS
                else value
                for keyword in keywords
                if (value := ast.literal_eval(keyword.value))
            }
    return ast.literal_eval(node)


def _relocate_upload(path: str, uploads: Path) -> str:
    """Return an uploaded file's current path, which changes if the runs directory is moved."""
    parts = (PurePosixPath if path.startswith("/") else PureWindowsPath)(path).parts
    for index, part in enumerate(parts[:-2]):
        if part == "uploads" and (moved := uploads.joinpath(*parts[index + 1 :])).exists():
            return path if Path(path).exists() else str(moved)
    return path
