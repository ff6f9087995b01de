"""A form for any model, made from its JSON schema. An empty box means the default."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QPlainTextEdit, QToolButton, QWidget

from rigctl.config.files import parse_value
from rigctl.model.base import UNITS

from .basic import Choice, Label, boxed, button, column, pick, row, tip
from .theme import ERROR, GREY

Schema = dict[str, Any]
_UNITS = UNITS | {"v": "V", "sd": "SD", "um": "µm"}
_UNITS |= {unit: unit for unit in ("s", "ms", "days", "px", "mm", "cm")}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_ACRONYMS = r"(?i)\b(id|lnp|nmf|pid|psth|roi|stc)(s?)\b"
_MAX_TABLES, _MAX_TYPED = 12, 100  # a longer list of tables is one line, or is left to its file


@dataclass
class Context:
    definitions: Schema
    changed: Callable[[], None]
    folder: Path

    def resolve(self, schema: Schema) -> Schema:
        """Follow a reference, and see through "or None"."""
        if "$ref" in schema:
            own = {key: value for key, value in schema.items() if key != "$ref"}
            return {**self.definitions[schema["$ref"].rpartition("/")[2]], **own}
        options = [option for option in schema.get("anyOf", ()) if option.get("type") != "null"]
        if len(options) == 1:
            own = {key: value for key, value in schema.items() if key != "anyOf"}
            return self.resolve(options[0]) | own
        return schema


class Editor(QWidget):
    """`value` is None for a key that the file should not hold."""

    wide = False
    about = ""

    def value(self) -> Any:
        raise NotImplementedError

    def put(self, value: Any) -> None:
        raise NotImplementedError

    def walk(self) -> Iterator[tuple[str, "Editor", Label]]:
        """The dotted key, the editor and the label for errors of everything inside."""
        return iter(())


class Text(Editor):
    """A number, a text, a list of numbers or, for anything else, TOML."""

    def __init__(self, schema: Schema, value: Any, context: Context) -> None:
        super().__init__()
        self._kind, self._context = schema.get("type"), context
        self.is_path = schema.get("format", "").endswith("path")
        self.box = QLineEdit()
        self.box.setMaxLength(1 << 20)
        self.box.setPlaceholderText(self._show(schema.get("default")))
        self.put(value)
        self.box.textEdited.connect(lambda: context.changed())
        # Show how "1,5" has been understood.
        self.box.editingFinished.connect(lambda: self.put(self.value()))
        browse = [button("Browse...", self._browse)] if self.is_path else []
        self.setLayout(row(self.box, *browse, grow=self.box))

    def value(self) -> Any:
        if (text := self.box.text().strip()) == self._given[0]:
            return self._given[1]
        if self._kind == "string" or not text:
            return (text.strip('"') if self.is_path else text) or None
        if self._kind == "array" and not text.startswith("["):
            # "0,5" and "0,5; 1,5" hold decimal commas, and must not be read as more numbers.
            decimal = re.search(r"\d,\d", text) and re.search(r"[;\s]|(^|,)-?0,\d", text)
            items = re.split(r",?[;\s]+" if decimal else r"[,;\s]+", text)
            return [_parse(item) for item in items if item]
        return _parse(text)

    def put(self, value: Any) -> None:
        self._given = self._show(value), value
        self.box.setText(self._given[0])
        self.box.setCursorPosition(0)

    def _show(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        flat = isinstance(value, list) and all(isinstance(item, int | float) for item in value)
        if self._kind == "array" and flat and value:
            return ", ".join(map(str, value))
        inline = tomlkit.array()
        inline.append(_without_none(value))
        return inline.as_string()[1:-1]

    def _browse(self) -> None:
        def chosen(path: Path) -> None:
            near = path.is_relative_to(folder := self._context.folder)
            self.put((path.relative_to(folder) if near else path).as_posix())
            self._context.changed()

        pick(self, "Choose a file", self._context.folder, chosen, pattern="All files (*)")


class Texts(Editor):
    """One on each line, since an odor's name may hold a comma."""

    def __init__(self, schema: Schema, value: Any, context: Context) -> None:
        super().__init__()
        self.box, self._empty = QPlainTextEdit(), list[str]() if value == [] else None
        self.box.setPlaceholderText("\n".join(schema.get("default") or ["One on each line"]))
        self.box.setTabChangesFocus(True)
        self.put(value)
        self.box.setFixedHeight(min(len(value or ()) + 2, 7) * self.fontMetrics().height() + 12)
        self.box.textChanged.connect(context.changed)
        self.setLayout(row(self.box))

    def value(self) -> Any:
        lines = (line.strip() for line in self.box.toPlainText().splitlines())
        return [line for line in lines if line] or self._empty

    def put(self, value: Any) -> None:
        self.box.setPlainText("\n".join(value or ()))


class Kept(Editor):
    """Holds a value that is too long to edit in a box, and gives it back unchanged."""

    def __init__(self, value: list[Any]) -> None:
        super().__init__()
        self._value = value
        self.setLayout(row(Label(f"{len(value)} rows; edit them in the file", f"color: {GREY}")))

    def value(self) -> Any:
        return self._value


class Options(Editor):
    def __init__(self, schema: Schema, value: Any, context: Context) -> None:
        super().__init__()
        self._default, self._stated = schema.get("default"), value is not None
        options = schema.get("enum") or ([schema["const"]] if "const" in schema else [True, False])
        self._options = ([None] if self._default is None else []) + options
        if self._stated and value not in options:
            self._options.append(value)
        names = {"None": "", "True": "yes", "False": "no"}
        self.box = Choice(names.get(repr(option), str(option)) for option in self._options)
        self.put(value)
        self.box.currentIndexChanged.connect(lambda: context.changed())
        self.setLayout(row(self.box))

    def value(self) -> Any:
        chosen = self._options[self.box.currentIndex()]
        return chosen if self._stated or chosen != self._default else None

    def put(self, value: Any) -> None:
        self.box.setCurrentIndex(self._options.index(self._default if value is None else value))


class TableEditor(Editor):
    """A key that the model lacks gets a row too, to hold its error until the user clears it."""

    def __init__(self, schema: Schema, value: Any, context: Context, ranked: bool = False) -> None:
        super().__init__()
        self._given = value or {}
        self._parts: dict[str, tuple[Editor, Label]] = {}
        fields = {key: context.resolve(field) for key, field in schema["properties"].items()}
        fields |= {key: {} for key in self._given if key not in fields}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.setColumnStretch(1, 1)
        # What the file states matters most to its author, and plain keys go before tables.
        order = (
            [*self._given, *(key for key in fields if key not in self._given)]
            if ranked
            else list(fields)
        )
        for k, key in enumerate(sorted(order, key=lambda key: _depth(fields[key]))):
            field = fields[key]
            editor, error = _editor(key, field, self._given.get(key), context), _error_label()
            editor.about = f"{key}: {field.get('description', '')}".strip(": ")
            editor.setToolTip(tip(editor.about))
            if editor.wide:
                grid.addWidget(editor, 2 * k, 0, 1, 3)
            else:
                name, limits = _captions(key, field, key in schema.get("required", ()))
                grid.addWidget(label := Label(name, wrap=False), 2 * k, 0)
                label.setToolTip(editor.toolTip())
                grid.addWidget(editor, 2 * k, 1, 1, 1 if limits else 2)
                if limits:
                    grid.addWidget(Label(limits, f"color: {GREY}", wrap=False), 2 * k, 2)
            grid.addWidget(error, 2 * k + 1, 0, 1, 3)
            self._parts[key] = editor, error

    def value(self) -> dict[str, Any]:
        values = ((key, editor.value()) for key, (editor, _) in self._parts.items())
        return {key: value for key, value in values if value is not None}

    def walk(self) -> Iterator[tuple[str, Editor, Label]]:
        for key, (editor, error) in self._parts.items():
            yield key, editor, error
            yield from ((f"{key}.{k}", part, label) for k, part, label in editor.walk())


class Fold(Editor):
    """A nested table. It is made when it is first opened, since most never are."""

    wide = True

    def __init__(self, key: str, schema: Schema, value: Any, context: Context) -> None:
        super().__init__()
        self._schema, self._given, self._context = schema, value, context
        self._table: TableEditor | None = None
        self.head = QToolButton()
        self.head.setText(_captions(key, {}, False)[0].replace("&", "&&"))
        self.head.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.head.setAutoRaise(True)
        self.head.clicked.connect(lambda: self.unfold(not self._table or self._table.isHidden()))
        # With a default of None, even an empty table means something.
        self.used = QCheckBox("used") if schema.get("default", 0) is None else None
        if self.used:
            self.used.setChecked(value is not None)
            self.used.toggled.connect(self.unfold)
            self.used.toggled.connect(lambda: context.changed())
        self._layout = column(row(self.head, *([self.used] if self.used else []), None))
        self.setLayout(self._layout)
        self.unfold(bool(value))

    def unfold(self, on: bool = True) -> None:
        self.head.setArrowType(Qt.ArrowType.DownArrow if on else Qt.ArrowType.RightArrow)
        if on and not self._table:
            start = self._given or _without_none(self._schema.get("default") or {})
            self._table = TableEditor(self._schema, start, self._context)
            self._table.setContentsMargins(14, 0, 0, 0)
            self._layout.addWidget(self._table)
        if self._table:
            self._table.setVisible(on)
            self._table.setEnabled(not self.used or self.used.isChecked())

    def value(self) -> Any:
        values = self._table.value() if self._table else self._given
        if self.used:
            return (values or {}) if self.used.isChecked() else None
        return values or (self._given if self._given == {} else None)

    def walk(self) -> Iterator[tuple[str, Editor, Label]]:
        return self._table.walk() if self._table else iter(())


class Tables(Editor):
    wide = True

    def __init__(self, key: str, schema: Schema, value: Any, context: Context) -> None:
        super().__init__()
        self._item, self._context = context.resolve(schema["items"]), context
        self._empty: list[Any] | None = [] if value == [] else None
        self._rows: list[tuple[TableEditor, Label]] = []
        self.add = button("Add", self._add)
        self._layout = column(row(_captions(key, {}, False)[0], None, self.add))
        self.setLayout(self._layout)
        for item in _without_none(schema.get("default") or []) if value is None else value:
            self._append(item)

    def value(self) -> Any:
        return [table.value() for table, _ in self._rows] or self._empty

    def walk(self) -> Iterator[tuple[str, Editor, Label]]:
        for k, (table, error) in enumerate(self._rows):
            yield str(k), table, error
            yield from ((f"{k}.{key}", part, label) for key, part, label in table.walk())

    def _add(self) -> None:
        self._append({})
        self._context.changed()

    def _append(self, values: dict[str, Any]) -> None:
        entry = TableEditor(self._item, values, self._context), _error_label()

        def remove() -> None:
            self._rows.remove(entry)
            self._empty = []
            box.deleteLater()
            self._context.changed()

        box = boxed(column(*entry, row(None, button("Remove", remove))))
        box.setContentsMargins(14, 0, 0, 4)
        self._rows.append(entry)
        self._layout.addWidget(box)


class Form(TableEditor):
    def __init__(
        self,
        schema: Schema,
        values: dict[str, Any],
        changed: Callable[[], None],
        folder: Path,
        ranked: bool = False,
    ) -> None:
        self.context = Context(schema.get("$defs", {}), changed, folder)
        super().__init__(self.context.resolve(schema), values, self.context, ranked)

    def locate(self, key: str) -> tuple[Editor, Label] | None:
        """The editor of a dotted key or else of the nearest table that holds it, unfolded."""
        parts = key.split(".")
        found: tuple[Editor, Label] | None = None
        for n in range(1, len(parts) + 1):
            if found and isinstance(found[0], Fold):
                found[0].unfold()
            wanted = ".".join(parts[:n])
            found = next(((e, label) for k, e, label in self.walk() if k == wanted), found)
        return found

    def show_errors(self, text: str, place: str) -> str:
        """Put each line of an error under the box that it names. Gives the other lines."""
        placed: dict[Label, list[str]] = {label: [] for _, _, label in self.walk()}
        others = []
        for line in text.splitlines():
            key, _, message = (line := line.removeprefix(f"{place}: ")).partition(": ")
            if message and (found := self.locate(key)):
                placed.setdefault(found[1], []).append(message)
            else:
                others.append(line)
        for label, lines in placed.items():
            label.say("\n".join(lines))
        return "\n".join(others)

    def about_focus(self) -> str:
        """What the box with the cursor in it means."""
        editors = [e for _, e, _ in self.walk() if e.isAncestorOf(self.window().focusWidget())]
        return editors[-1].about if editors else ""

    def move_to(self, folder: Path) -> None:
        """Keep each path pointing at its file."""
        for _, editor, _ in self.walk() if folder != self.context.folder else ():
            if isinstance(editor, Text) and editor.is_path and isinstance(editor.value(), str):
                editor.put((self.context.folder / editor.value()).as_posix())
        self.context.folder = folder


def _editor(key: str, schema: Schema, value: Any, context: Context) -> Editor:
    """A value of the wrong shape gets a plain box, so that it is shown and not lost."""

    def holds(kind: type) -> bool:
        return value is None or (isinstance(value, list) and all(type(v) is kind for v in value))

    item = context.resolve(schema.get("items", {}))
    if "properties" in schema and isinstance(value, dict | None):
        return Fold(key, schema, value, context)
    if "properties" in item and holds(dict) and len(value or ()) <= _MAX_TABLES:
        return Tables(key, schema, value, context)
    if "properties" in item and holds(dict) and len(value) > _MAX_TYPED:
        return Kept(value)
    if item.get("type") == "string" and holds(str):
        return Texts(schema, value, context)
    if "enum" in schema or "const" in schema or schema.get("type") == "boolean":
        return Options(schema, value, context)
    return Text(schema, value, context)


def _depth(schema: Schema) -> int:
    if "properties" in schema:
        return 2
    return int(schema.get("type") == "object" or "$ref" in schema.get("items", {}))


def _captions(key: str, schema: Schema, required: bool) -> tuple[str, str]:
    words, units = key.split("_"), list[str]()
    while len(words) > 1 and (words[-1] in _UNITS or (units and words[-1] == "per")):
        units.insert(0, _UNITS.get(words.pop(), ""))
    unit = "".join(units[:1]) + "".join(f"/{part}" for part in units[1:] if part)
    name = " ".join(words).capitalize()
    name = re.sub(_ACRONYMS, lambda found: found[1].upper() + found[2], name)
    name, unit = (schema["caption"], "") if "caption" in schema else (name, unit)
    bounds = schema.get("items") or schema
    limits = [f"{sign} {bounds[word]:g}" for word, sign in _BOUNDS.items() if word in bounds]
    return name + (f" ({unit})" if unit else "") + (" *" if required else ""), ", ".join(limits)


def _error_label() -> Label:
    label = Label(style=f"color: {ERROR}")
    label.hide()
    return label


def _parse(text: str) -> Any:
    """As `--set` does, though people may leave out the zero of "0.5"."""
    return parse_value(re.sub(r"^(-?)\.(?=\d)", r"\g<1>0.", text))


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(v) for v in value if v is not None] if isinstance(value, list) else value
