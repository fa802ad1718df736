"""Measures each row in a process of its own, and prints a Markdown table."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import click

from benchmarks.rows import ROWS, measure


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--dbless", default="", metavar="A,B", help="Real DB-less 3.x gateways, to be wiped.")
@click.option("--postgres", metavar="URL", help="A real 3.x gateway with a database, to be wiped.")
@click.option("--idle-minutes", default=30.0, help="How long to watch an idle fleet.")
def main(rows: tuple[str, ...], dbless: str, postgres: str | None, idle_minutes: float) -> None:
    """Without real gateways, the simulator stands in, in another process."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed program is compiled.
    urls = tuple(url for url in dbless.split(",") if url)
    click.echo("| Work | kongtui | Floor | Target | Met |\n|---|---|---|---|---|")
    for row in rows or ROWS:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            for f in pool.submit(measure, row, urls, postgres, idle_minutes).result():
                met = {True: "yes", False: "**no**", None: ""}[f.met]
                click.echo(f"| {f.work} | {f.ours} | {f.floor} | {f.target} | {met} |")


if __name__ == "__main__":
    main()
