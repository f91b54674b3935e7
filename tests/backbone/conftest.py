import pytest

from backbone.harness import Workspace, contents


@pytest.fixture
def project(tmp_path):
    workspace = Workspace(tmp_path)
    yield workspace
    workspace.close()


@pytest.fixture
def undisturbed(tmp_path_factory):
    """The bytes of the store that a toy recipe gives in one go, without Snakemake or a pool."""

    def make(**recipe):
        workspace = Workspace(tmp_path_factory.mktemp("undisturbed"))
        workspace.run_toy(recipe).succeeds()
        return contents(workspace.store())

    return make
