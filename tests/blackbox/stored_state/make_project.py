"""Has a released build work in one repository, and packs its state as COMMIT-project.tar.gz.

    cd tests/blackbox && /usr/bin/python3 -m stored_state.make_project f94a988 PATH/TO/ITS/postern

That build took each working directory for a project. Each of PLACES gets a home with two files, one
of which differs between them, and a saved answer for a host of its own.
"""

import argparse
import shutil
import tarfile
from contextlib import ExitStack, closing
from pathlib import Path

from support import isolation, need
from support.product import Postern
from support.repositories import make_project
from support.services.dns import DnsServer
from support.services.origins import Origins
from support.services.pki import Authority
from support.shell import sh, write
from stored_state.make import ROOT, without_owner

PLACES = {"top": "work", "app": "work/app", "side": "side"}


def make_repository(postern: Postern) -> None:
    write(postern.work / "app/main.js")
    make_project(postern, unprivileged=False).git("worktree", "add", "-q", postern.root / "side")


def make_state(postern: Postern, origins: Origins) -> None:
    make_repository(postern)
    hooks = {"approver": {"command": [need("jq"), '{answer: "always"}']}}
    for name, place in PLACES.items():
        origin = origins(f"{name}.test")
        sh(postern, f"""mkdir ~/sessions; echo {name} | tee ~/history > ~/sessions/{name}
            {need("curl")} -sf {origin.url}""", cwd=ROOT / place, hooks=hooks)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit", help="the commit that the binary was built from")
    parser.add_argument("binary", type=Path)
    options = parser.parse_args()
    isolation.prepare()
    isolation.enter_network_namespace()
    ROOT.mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, ROOT)
        dns = stack.enter_context(closing(DnsServer()))
        origins = stack.enter_context(
            closing(Origins(ROOT / "origins", Authority(ROOT / "pki"), dns)))
        postern = stack.enter_context(closing(Postern(options.binary.resolve(), ROOT, origins)))
        make_state(postern, origins)
        file = Path(__file__).with_name(f"{options.commit}-project.tar.gz")
        with tarfile.open(file, "w:gz") as archive:
            for name in ("state/homes", "state/approvals.json"):
                archive.add(ROOT / name, name, filter=without_owner)


if __name__ == "__main__":
    main()
