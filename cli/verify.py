import typer

from agentx.cli.options import BundleFolder


def verify(folder: BundleFolder) -> None:
    """Check every blob against its digest. Exit status 1 means damage."""
    from agentx.artifacts.bundle import Bundle
    from agentx.artifacts.errors import DamagedManifestError
    from agentx.cli.output import complain, count, say

    try:
        bundle = Bundle(folder)
        faults = [f"{folder}: {fault}" for fault in bundle.faults()]
    except DamagedManifestError as error:
        faults = [str(error)]
    for fault in faults:
        complain("error", fault)
    if faults:
        raise typer.Exit(1)
    say(f"{folder} is whole: {count(len(bundle.manifest.blobs), 'blob')} match their digests ({bundle.id})")
