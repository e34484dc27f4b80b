"""Reading a catalogue: a CSV file with a row for each class, as a spreadsheet saves it."""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from ...toolkit.common.errors import FewsightError
from ...toolkit.common.files import read_text
from ...toolkit.common.text import listed
from ...toolkit.data.folders import find_files
from ..adaptation.names import checked_fields, doubts_among
from ..adaptation.reading import require_within_limits

_WORKBOOK_SUFFIXES = (".xls", ".xlsx", ".ods", ".numbers")
_MAX_BYTES = 10**8
_MAX_TITLE_LINES = 50
_SEPARATORS = ",;\t"
_NUMBER = "(code|id|no|nr|number|nummer)"
_ARTICLE_KEY = re.compile(
    rf"(plu|sku|ean|gtin|upc|barcode|article|artikel)\d*{_NUMBER}?|(art|item|part|product)?{_NUMBER}"
)
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_FORMATTED = re.compile(r"\d+[.,]0+|\d{1,3}([., ]\d{3})+([.,]0+)?")
_FORMULA_ERROR = re.compile(r"#(N/A|(REF|VALUE|NUM|NULL|DIV/0|SPILL)!|NAME\?)")


@dataclass
class Product:
    line: int
    name: str
    pictures: list[Path] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)  # An empty value removes its field.

    @property
    def article_numbers(self) -> set[tuple[str, str]]:
        return article_numbers(self.fields)


@dataclass(frozen=True)
class Catalogue:
    path: Path
    products: list[Product]  # in order of name

    def doubts(self) -> Iterator[str]:
        """Describe what is probably a slip in a name or in an article number."""
        yield from doubts_among([product.name for product in self.products])
        holders: dict[tuple[str, str], list[Product]] = {}
        for product in self.products:
            for number in sorted(product.article_numbers):
                holders.setdefault(number, []).append(product)
        for (key, value), same in holders.items():
            if len(same) > 1:
                places = listed([f"{product.name!r} (line {product.line})" for product in same])
                yield f"The {key} {value!r} is repeated: {places}."
        formatted = {key: value for key, value in holders if _FORMATTED.fullmatch(value)}
        for key, value in formatted.items():
            yield f"The {key} {value!r} looks formatted as a number. It is kept as it is written."

    def lacks_pictures(self, product: Product) -> FewsightError:
        place = f"Line {product.line} of {self.path}"
        return FewsightError(f"{place}: the class {product.name!r} has no readable picture.")


def is_catalogue(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", *_WORKBOOK_SUFFIXES) and not path.is_dir()


def article_numbers(fields: Mapping[str, str]) -> set[tuple[str, str]]:
    """Return the fields whose keys say that they identify a product, in lower-case keys."""
    return {(key.lower(), value) for key, value in fields.items() if value and _is_article(key)}


def read_catalogue(path: Path) -> Catalogue:
    """Read a catalogue. Rows with the same name are one product, with the pictures of all."""
    products: dict[str, Product] = {}
    rows = list(_rows(path))
    require_within_limits(len({cells["name"] for _, cells in rows}), 0)
    for line, cells in rows:
        try:
            name = _checked_name(cells.pop("name"))
            product = products.setdefault(name, Product(line, name))
            product.pictures += _pictures(path.parent, cells.pop("pictures", ""))
            _add_fields(product, cells)
        except FewsightError as error:
            raise FewsightError(f"Line {line} of {path}: {error.cause}", error.remedy) from None
    if not products:
        raise FewsightError(f"{path} has no row below its header.")
    require_within_limits(len(products), sum(len(each.pictures) for each in products.values()))
    return Catalogue(path, [products[name] for name in sorted(products)])


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line, and its cells by their columns' names."""
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise FewsightError(f"{path} is a workbook.", 'Save its sheet as "CSV UTF-8".')
    if path.stat().st_size > _MAX_BYTES:
        raise FewsightError(f"{path} is past the limit of {_MAX_BYTES // 10**6} MB.")
    lines = io.StringIO(read_text(path)).readlines()
    above, separator = _find_header(path, lines)
    # Unless it is strict, a quote that is never closed swallows the products below it.
    reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        keys = _keys(path, next(reader))
        line = above + reader.line_num + 1
        for row in reader:
            pairs = list(zip_longest(keys, map(_tidy, row), fillvalue=""))
            if any(cell and not key for key, cell in pairs):
                raise FewsightError(
                    f"Line {line} of {path} has a value under no column's name.",
                    f"Name the column, or put a value with {separator!r} in quotes.",
                )
            if any(cell for _, cell in pairs):
                yield line, {key: cell for key, cell in pairs if key}
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise FewsightError(f"Line {line} of {path} has a stray quote ({error}).") from None


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """Return the number of lines above the header, which may hold a title, and its separator."""
    found = []
    for separator in _SEPARATORS:
        reader = csv.reader(lines[:_MAX_TITLE_LINES], delimiter=separator, skipinitialspace=True)
        above = 0
        with suppress(csv.Error):  # Reading the rows names the fault.
            for row in reader:
                if "name" in (cells := [_tidy(cell).lower() for cell in row]):
                    found.append(("pictures" not in cells, len(cells) == 1, above, separator))
                above = reader.line_num
    if not found:
        raise FewsightError(f"{path} needs a header with the columns name and pictures.")
    return min(found)[2:]


def _keys(path: Path, header: list[str]) -> list[str]:
    keys = list(map(_tidy, header))
    folded = [key.lower() for key in keys]
    if repeated := [key for key in folded if key and folded.count(key) > 1]:
        raise FewsightError(f"{path} has two columns called {repeated[0]!r}. Rename one.")
    return [key.lower() if key.lower() in ("name", "pictures") else key for key in keys]


def _tidy(cell: str) -> str:
    """Give a cell one spelling, whichever accents, spaces and line breaks it was typed with."""
    text = re.sub("[\t\n\xa0\u202f]", " ", cell)
    return unicodedata.normalize("NFC", text).strip(" \0\ufeff\u200b").strip()


def _checked_name(name: str) -> str:
    if not name:
        raise FewsightError("it has no name.")
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise FewsightError(f"the name {name!r} has a control character.")
    _require_no_formula_error("name", name)
    return name


def _pictures(folder: Path, cell: str) -> list[Path]:
    if not cell:
        return []
    typed = cell.replace("\\", "/")
    # macOS may store an accent as a character of its own.
    spellings = (folder / unicodedata.normalize(form, typed) for form in ("NFC", "NFD"))
    if (place := next(filter(os.path.exists, spellings), None)) is None:
        raise FewsightError(f"there is no file or folder {cell!r} beside the catalogue.")
    if not (pictures := list(find_files(place)) if place.is_dir() else [place]):
        raise FewsightError(f"the folder {cell!r} has no pictures.")
    return pictures


def _add_fields(product: Product, cells: Mapping[str, str]) -> None:
    for key, value in cells.items():
        _require_no_formula_error(key, value)
        if _is_article(key) and _ROUNDED.fullmatch(value):
            raise FewsightError(
                f"the spreadsheet has made the {key} into the number {value}.",
                "Format that column as text, enter it again, and save again.",
            )
        earlier = product.fields.get(key)
        if value and earlier and value != earlier:
            raise FewsightError(
                f"{product.name!r} has the {key} {value!r}, but {earlier!r} in a row above."
            )
        product.fields[key] = earlier or value
    checked_fields({}, product.fields)


def _require_no_formula_error(key: str, value: str) -> None:
    if _FORMULA_ERROR.fullmatch(value):
        raise FewsightError(f"the {key} is the spreadsheet's error {value}.")


def _is_article(key: str) -> bool:
    return _ARTICLE_KEY.fullmatch(re.sub(r"[\W_]", "", key.lower())) is not None
