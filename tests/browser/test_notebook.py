"""The worked example in a real JupyterLab, on loopback."""

import sys

import pytest
from playwright.sync_api import expect

from tests.browser.driver import Server, open_page
from tests.notebooks import executed

pytestmark = pytest.mark.browser
LAB = (
    *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port={port}"),
    "--IdentityProvider.token=test",
    # So that it asks nothing of the network:
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)


def test_every_view_of_a_notebook_steps_by_itself(browser, tmp_path):
    pytest.importorskip("jupyterlab")
    import nbformat.sign

    notebook, folders = executed(), ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    nbformat.write(notebook, tmp_path / "example.ipynb")
    nbformat.sign.NotebookNotary(data_dir=str(tmp_path)).sign(notebook)  # as if this person had run it
    with Server(tmp_path, command=LAB, cwd=tmp_path, **dict.fromkeys(folders, str(tmp_path))) as lab:
        page = open_page(browser, f"{lab.url}/lab/tree/example.ipynb?token=test", size=(1300, 6000))
        frames = page.locator(".jp-OutputArea iframe")
        expect(frames).to_have_count(3)
        views = [frame.content_frame for frame in frames.all()]
        for moves, view in enumerate(views, 1):
            view.locator(".heatmap image").first.wait_for()
            view.get_by_role("button", name="First").click()
            for _ in range(moves):
                page.keyboard.press("ArrowRight")
        for view, count in zip(views, ("step 2 of 20", "step 3 of 14", "step 4 of 14"), strict=True):
            expect(view.locator(".count")).to_have_text(count)
        assert [url for url in page.problems if url.startswith("http") and not url.startswith(lab.url)] == []
        page.context.close()
