"""The one mapping from labels to indices, for files and Python alike."""

from collections.abc import Sequence

from hmmcos import limits
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.spreadsheet import unguard


class Alphabet(dict[str, int]):
    """Maps text to an index, and raises KeyError for a symbol that has none. An open one learns new labels."""

    def __init__(self, labels: Sequence[str] = (), unknown: str | None = None, is_open: bool = False) -> None:
        super().__init__((label, i) for i, label in enumerate(labels))
        self.labels, self.unknown, self.is_open = list(labels), unknown, is_open
        self.declared = len(labels)
        self.missing_marks = {"", "?"}
        self.taken_as_unknown, self.first_unknown = 0, ""

    def __missing__(self, text: str) -> int:
        label = unguard(text.strip() if text.strip() != "'" else text)
        if label in self:
            return self[label]
        # One missing value is enough to make pandas write a model's 1 as 1.0.
        whole = label.removesuffix(".0")
        for spelling in (whole, whole + ".0") if whole.isdigit() else ():
            if self.get(spelling, self.declared) < self.declared:
                return self[spelling]
        if label in self.missing_marks:
            return MISSING
        if self.is_open and len(self.labels) < limits.SYMBOLS:
            return self.learn(label)
        if self.unknown is None:
            raise KeyError(text)
        self.taken_as_unknown += 1
        self.first_unknown = self.first_unknown or label
        return self[self.unknown]

    def learn(self, label: str) -> int:
        self[label] = len(self.labels)
        self.labels.append(label)
        return self[label]

    def refusal(self, label: str, position: int, file: object = None, line: int | None = None) -> InputError:
        if self.is_open:
            return InputError(f"there are more distinct labels than the limit of {limits.SYMBOLS:,}", file, line)
        hint = "write ? for a missing observation" if label == "NA" else choices_hint(label, self.labels)
        return InputError(f"unknown symbol {quote(label)} at position {position}; {hint}", file, line)
