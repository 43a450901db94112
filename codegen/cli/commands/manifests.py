"""`codegen new`, `codegen schema` and `codegen list`."""

import click


@click.command("new")
@click.argument("op_id", metavar="ID")
def create_manifest(op_id: str) -> None:
    """Write a manifest to start from, as manifests/ID.toml.

    ID is domain.Name, as in acme.MyOp. Nothing is overwritten.
    """
    from codegen.frontend.starter import write_starter

    click.echo(write_starter(op_id))
    click.echo(f"Edit it, then run `codegen build {op_id}` and `codegen verify {op_id}`.", err=True)


@click.command("schema")
def print_schema() -> None:
    """Print the JSON Schema of manifests, for editors."""
    from codegen.frontend.json_schema import render_json_schema

    click.echo(render_json_schema(), nl=False)


@click.command("list")
def list_ops() -> None:
    """List the built-in ops and those in ./manifests."""
    from codegen.cli.terminal import print_ops
    from codegen.frontend.catalogue import read_catalogue

    print_ops(list(read_catalogue().values()))
