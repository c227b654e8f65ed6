"""Findings, and how they are printed."""

import json
import re
import sys
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from harness_core import Redactor, printable


@dataclass
class Finding:
    """One line of the report."""

    name: str
    detail: str = ""
    status: Literal["ok", "warn", "fail", "info"] = "info"
    advice: str = ""
    """What to do about it."""


class Report:
    """Prints each finding as it is made, with no secret and no home folder in it, so that it can go into a bug."""

    def __init__(self, *, as_json: bool) -> None:
        self.redactor = Redactor()
        self._as_json = as_json
        self._rows: list[dict[str, str]] = []

    def add(self, section: str, finding: Finding) -> None:
        """Note a finding under a heading."""
        row = {key: self._public(str(value)) for key, value in {"section": section, **asdict(finding)}.items()}
        if not self._as_json:
            if not self._rows or self._rows[-1]["section"] != row["section"]:
                print(("\n" if self._rows else "") + row["section"])
            lines = f"{row['name']}: {row['detail']}".removesuffix(": ").splitlines() + row["advice"].splitlines()
            print(f"  {row['status'].replace('info', ''):5} " + "\n        ".join(lines), flush=True)
        self._rows.append(row)

    def tell(self, text: str) -> None:
        """Say something that is no part of the report."""
        print(self._public(text), file=sys.stderr, flush=True)

    def finish(self) -> int:
        """Print the end of the report, and return the exit status."""
        counts = Counter(row["status"] for row in self._rows)
        summary = (
            f"\n{counts['ok']} ok, {counts['warn']} to look at, {counts['fail']} failed. Known secrets are masked."
        )
        print(json.dumps(self._rows, indent=2) if self._as_json else summary)
        return int(bool(counts["fail"]))

    def _public(self, text: str) -> str:
        text = self.redactor.text(text)
        if (home := Path.home()).name:
            text = re.sub(rf"{re.escape(str(home))}(?![\w.-])", "~", text)
        return printable(text)
