"""`wsiseg view`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from wsiseg.cli import options


def view(
    results: options.Results = Path("results"),
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", show_default=False, help="By default, any free one.")
    ] = 0,
    browser: Annotated[bool, Option(help="Open the address in a browser.")] = True,
) -> None:
    """Look at any place on any slide in a browser, and accept or reject it."""
    import asyncio

    from wsiseg.viewer.server import Server

    server = Server(results, port)
    print(server.address)
    print("Whoever has this address on this machine can see the slides. Ctrl+C stops the viewer.")
    print(f"From another machine, first run there: ssh -N -L {server.port}:127.0.0.1:{server.port} HOST", flush=True)
    if browser:
        server.open_browser()
    with suppress(KeyboardInterrupt):
        asyncio.run(server.serve())
