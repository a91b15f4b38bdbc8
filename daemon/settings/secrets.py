"""A password, token or address with one in it: written out, or named and read when it is needed."""

import os
from pathlib import Path
from typing import Any, Self

from pydantic import SecretStr, ValidationInfo, model_validator

from daemon.settings.section import Section
from forecasting.errors import InputError


class Secret(Section):
    """Read late, so that a command that does not need it also runs for a user who may not read it."""

    text: SecretStr | None = None
    env: str | None = None
    file: Path | None = None
    credential: str | None = None  # of systemd's LoadCredential=

    @model_validator(mode="before")
    @classmethod
    def _as_written(cls, written: Any, info: ValidationInfo) -> Any:
        if not isinstance(written, dict):
            return {"text": str(written) if type(written) is int else written}
        if isinstance(file := written.get("file"), str):
            return written | {"file": (info.context or {}).get("folder", Path()) / Path(file).expanduser()}
        return written

    @model_validator(mode="after")
    def _from_one_place(self) -> Self:
        if sum(bool(value) for _, value in self) != 1:
            raise ValueError('write it as text, or as { env = "NAME" }, { file = "PATH" } or { credential = "NAME" }')
        return self

    def reveal(self) -> str:
        if self.text:
            return self.text.get_secret_value()
        if self.env:
            place, value = f"The variable {self.env}", os.environ.get(self.env, "")
        else:
            folder = os.environ.get("CREDENTIALS_DIRECTORY")
            if not self.file and not folder:
                raise InputError(f"The credential {self.credential} is absent: systemd has passed none.")
            path = self.file or Path(str(folder), str(self.credential))
            try:
                place, value = str(path), path.read_text(encoding="utf-8-sig")
            except (OSError, UnicodeDecodeError) as error:
                raise InputError(f"{path}: {getattr(error, 'strerror', 'not UTF-8 text')}.") from None
        if not value.strip():
            raise InputError(f"{place} holds nothing.")
        return value.strip()
