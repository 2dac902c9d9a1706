from fastfair.cli import options
from fastfair.cli.output import print_json


def info(json: options.Json = False) -> None:
    """Show versions, the instruction set, threads and the state of CUDA."""
    from fastfair._runtime.info import installation

    facts = installation()
    if json:
        return print_json(facts)
    for name, value in facts.items():
        print(f"{name:<20}{', '.join(value) if isinstance(value, list) else value}")
