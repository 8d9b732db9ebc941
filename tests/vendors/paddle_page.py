"""Fails unless each row of docs/coming-from-paddle.md names tests, and each of them exists."""

import re
import sys
from pathlib import Path


def declared_tests(folder: Path) -> set[str]:
    text = "".join(path.read_text(encoding="utf-8") for path in folder.rglob("*.cpp"))
    cases = re.findall(r"^TEST(?:_[FP])?\((\w+),\s+(\w+)\)", text, re.MULTILINE)
    promises = re.findall(r'^PROMISE\(\s*"([^"]+)"', text, re.MULTILINE)
    return {".".join(case) for case in cases} | set(promises)


def problems(page: str, declared: set[str]) -> list[str]:
    rows = re.findall(r"^\| (.+?) \|.*\| (?!Tests )(.*) \|$", page, re.MULTILINE)
    found = [] if rows else ["the page has no rows"]
    for subject, tests in rows:
        names = re.findall(r"`([^`]+)`", tests)
        if not names:
            found.append(f"no test is named for {subject}")
        found += [f"there is no test {name!r}" for name in names if name not in declared]
    return found


if __name__ == "__main__":
    root = Path(sys.argv[1])
    page = (root / "docs/coming-from-paddle.md").read_text(encoding="utf-8")
    declared = declared_tests(root / "tests") | declared_tests(root / "conformance")
    sys.exit("\n".join(problems(page, declared)) or None)
