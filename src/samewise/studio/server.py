"""Serving the page to this machine alone."""

import os
import signal
import threading
from tempfile import TemporaryDirectory

from samewise.choices import Device
from samewise.errors import SamewiseError
from samewise.progress import say

HOST = "127.0.0.1"


def serve(subject: str, port: int | None, device: Device | None) -> None:
    """Until Ctrl-C or SIGTERM."""
    if port is not None and not 0 < port < 2**16:
        raise SamewiseError(f"There is no port {port}; give one from 1 to 65535.")
    # Gradio's own folder for uploads can be read by other users, and is never emptied.
    with TemporaryDirectory(prefix="samewise-") as uploads:
        os.environ |= {"GRADIO_TEMP_DIR": uploads, "GRADIO_ANALYTICS_ENABLED": "False"}
        import gradio as gr
        from starlette.middleware import Middleware
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        from samewise.data.decode import MAX_BYTES
        from samewise.studio.page import STYLE, build_page

        page = build_page(subject, device)
        try:
            _, address, _ = page.launch(
                server_name=HOST,
                server_port=port,
                share=False,
                ssr_mode=False,
                mcp_server=False,
                enable_monitoring=False,
                run_history=False,
                footer_links=[],
                max_file_size=MAX_BYTES,
                theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
                css=STYLE,
                # Else a site could point its own name at this address, and read the page.
                app_kwargs={"middleware": [Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])]},
                prevent_thread_lock=True,
                quiet=True,
            )
        except OSError:
            raise SamewiseError(f"Port {port or 7860} is taken; give another --port.") from None
        stop = threading.Event()
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: stop.set())
        print(address, flush=True)
        say("Open that address in a browser. Ctrl-C ends the studio.")
        while not stop.wait(0.5):
            pass
        page.close(verbose=False)
