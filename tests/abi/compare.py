"""Fails if today's C headers or library break a release: compare.py RELEASE HEADERS LIBRARY."""

import re
import subprocess
import sys
from pathlib import Path

BODY = re.compile(r"(struct \w+|enum) \{ (.*?) \}")


def normalised(header):
    text = re.sub(r"/\*.*?\*/", " ", header.read_text(), flags=re.DOTALL).replace("\\\n", " ")
    text = re.sub(r"^#define (.*)$", r"; \1 ;", text, flags=re.MULTILINE)
    text = re.sub(r'^(#.*|extern "C" \{|\})$', "", text, flags=re.MULTILINE)
    return " " + " ".join(re.findall(r"\w+|\S", text)) + " "


def breaks(old, new):
    """A sized struct may grow at its end, and an enum anywhere. All else stays as it was."""
    new_bodies = BODY.findall(new)
    enumerators = {one for kind, body in new_bodies if kind == "enum" for one in body.split(" , ")}
    for kind, body in BODY.findall(old):
        now = dict(new_bodies).get(kind, "")
        if kind == "enum":
            yield from set(body.split(" , ")) - enumerators
        elif now != body and not (body.startswith("size_t struct_size") and now.startswith(body)):
            yield kind
    statements = {one.strip() for one in BODY.sub(r"\1", new).split(";")}
    yield from {one.strip() for one in BODY.sub(r"\1", old).split(";")} - statements


def main(release, headers, library):
    problems = [
        f"{header.name} changed: {what}"
        for header in sorted(Path(release, "oarlock").glob("*.h"))
        for what in breaks(normalised(header), normalised(Path(headers) / header.name))
    ]
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    gone = set(Path(release, "symbols.txt").read_text().split()) - set(listing.split())
    problems += [f"no longer exported: {symbol}" for symbol in sorted(gone)]
    return "\n".join(problems) or 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
