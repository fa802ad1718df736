"""Findings about rows, which have no name to show until they are linked."""

import re
from dataclasses import dataclass

from engine.config.finding import Finding, Severity
from engine.config.model import Config
from engine.config.rows import Row

PLACEHOLDER = re.compile(r"\$\{[A-Za-z_][^{}]{0,100}\}|\{\{\s*[\w.-]{1,100}\s*\}\}")


@dataclass(frozen=True)
class Remark:
    severity: Severity
    rule: str
    row: Row
    path: str
    message: str
    hint: str

    def finding(self, config: Config) -> Finding:
        entity = self.row.entity()
        return config.finding(self.severity, self.rule, entity, self.path, self.message, self.hint)


def placeholder_in(row: Row, path: str) -> Remark:
    message = f"`{path}` holds a placeholder, which Kong would take as it is written."
    hint = 'Fill it in, or write `${{ env "DECK_NAME" }}` or a vault reference.'
    return Remark("warning", "placeholder", row, path, message, hint)
