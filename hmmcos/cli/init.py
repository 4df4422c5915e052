import shutil
from pathlib import Path

import click

import hmmcos
from hmmcos.cli import options
from hmmcos.cli.console import say

FOLDERS = ("configs", "scenarios")


@click.command(short_help="Copy the bundled configs and scenarios to a folder.")
@click.argument("folder", type=options.PATH, default=".", metavar="[DIR]")
def init(folder: Path) -> None:
    """Copy the bundled configs/ and scenarios/ into DIR. Files that exist are never overwritten.

    \b
    Example:
      hmmcos init && hmmcos run configs/table1.yaml
    """
    package = Path(hmmcos.__file__).parent
    # A wheel carries the folders inside the package; a checkout has them beside it.
    bundle = package / "bundled" if (package / "bundled").is_dir() else package.parent
    for name in FOLDERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for original in sorted((bundle / name).glob("*.yaml")):
            copy = folder / name / original.name
            if copy.exists() or copy.is_symlink():
                say(f"kept    {copy}")
            else:
                shutil.copyfile(original, copy)
                say(f"created {copy}")
