"""What `snakemake --report` says about our results. It is read as the report is made, so a run pays nothing for it."""

import base64
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
import yaml

from wavemake.core.errors import WavemakeError
from wavemake.core.outputs import caption_of
from wavemake.core.project import RESULTS
from wavemake.core.quick_look import key_numbers
from wavemake.core.store.reader import Store, is_store


@dataclass
class Result:
    """A store, figure or export."""

    path: Path
    seconds: float | None
    """Of its rule, by Snakemake's records: stores hold no times."""
    state: str = ""
    """Why it cannot be relied on."""
    device: str = ""
    numbers: dict[str, str] = field(default_factory=dict)
    parameters: str = ""
    is_figure: bool = False
    caption: str = ""

    @property
    def job(self) -> Path:
        return Path(*self.path.parts[:3])

    @property
    def name(self) -> str:
        return str(self.path.relative_to(self.job))

    @property
    def picture(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.path.read_bytes()).decode()


class Report:
    """The files in `rules/report/` call `overview` and `caption`.

    Each returns a file of escaped HTML to include, so that reStructuredText never interprets a user's names.
    """

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    def offer(self) -> None:
        """Snakemake has no way to pass its templates an object, so this goes among Jinja's globals."""
        jinja2.defaults.DEFAULT_NAMESPACE["wavemake_report"] = self
        for path in list(self._workflow.configfiles):  # its report would stop at one that `use_config` could decode
            try:
                Path(path).read_text()
            except UnicodeDecodeError:
                self._workflow.configfiles.remove(path)

    def overview(self) -> Path:
        jobs: dict[str, list[Result]] = {}
        for result in self._results.values():
            jobs.setdefault(" / ".join(result.job.parts[1:]), []).append(result)
        return self._file_of(self._macros.overview(dict(sorted(jobs.items()))))

    def caption(self, figure: str) -> Path:
        path = Path(figure)
        return self._file_of(self._macros.caption(self._results[path], self._results.get(path.with_suffix(".zarr"))))

    @cached_property
    def _results(self) -> dict[Path, Result]:
        """All that lies in a job's folder, in the order in which it is made."""
        dag = self._workflow.dag
        jobs = [job for level in dag.toposorted() for job in sorted(level, key=lambda job: job.output)]
        return {
            path: self._describe(path, job)
            for job in jobs
            for path in map(Path, job.output)
            if path.is_relative_to(RESULTS) and len(path.parts) > 3
        }

    def _describe(self, path: Path, job: Any) -> Result:
        if not path.exists():
            return Result(path, None, "not made")
        # A rule with several outputs counts once.
        record = (path == Path(job.output[0]) and self._workflow.persistence.metadata(job.output[0])) or {}
        start, end = record.get("starttime"), record.get("endtime")
        result = Result(path, max(end - start, 0) if start and end else None)
        result.state = "out of date" * self._workflow.dag.needrun(job)
        try:
            if is_store(path):
                attrs = Store(path).attrs
                result.device, result.numbers = attrs["device"], key_numbers(path)
                result.parameters = yaml.safe_dump(
                    attrs["parameters"], sort_keys=False, allow_unicode=True, default_flow_style=None
                )
            elif path.suffix == ".png":
                result.caption, result.is_figure = caption_of(path), True
        except (WavemakeError, OSError) as error:
            result.state = str(error)
        return result

    @cached_property
    def _macros(self) -> Any:
        environment = jinja2.Environment(loader=jinja2.PackageLoader("wavemake.core", ""), autoescape=True)
        return environment.get_template("report.html").module

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    def _file_of(self, html: str) -> Path:
        file = Path(self._folder.name, "part.html")
        file.write_text(html, "utf-8")
        return file
