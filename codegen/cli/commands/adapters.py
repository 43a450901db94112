"""`codegen adapters`."""

import click


@click.command("adapters")
def print_adapters() -> None:
    """List this machine's WebGPU adapters, best first."""
    from codegen.runtime.device import describe_adapter, list_adapters

    for adapter in list_adapters():
        click.echo(f"{adapter.info['adapter_type']:13}  {describe_adapter(adapter)}")
