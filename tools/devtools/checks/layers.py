"""An order of parts, in which each may use only those on the rows below its own."""


class Layers:
    def __init__(self, *rows: str) -> None:
        """The top row comes first. A row names parts that do not use each other."""
        self._row = {part: number for number, row in enumerate(rows) for part in row.split()}

    def objection(self, user: str, used: str) -> str | None:
        for part in (user, used):
            if part not in self._row:
                return f"{part} has no place in the layers of devtools/checks yet"
        if user == used or self._row[user] < self._row[used]:
            return None
        return f"{used} is not below {user}"
