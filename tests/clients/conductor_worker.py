"""Workers on conductor-python. Its arguments are the API's URL and, if there is one, the key."""

import sys

from conductor.client.automator.task_handler import TaskHandler
from conductor.client.configuration.configuration import Configuration
from conductor.client.configuration.settings.authentication_settings import AuthenticationSettings
from conductor.client.context.task_context import get_task_context
from conductor.client.worker.worker_task import worker_task


@worker_task(task_definition_name="greet", register_task_def=True)
def greet(name: str) -> str:
    get_task_context().add_log(f"greeting {name}")
    if not name:
        raise ValueError("nobody to greet")
    return f"Hello, {name}"


if __name__ == "__main__":
    url, key = sys.argv[1:]
    login = AuthenticationSettings(key_id="tests", key_secret=key) if key else None
    settings = Configuration(server_api_url=url, authentication_settings=login, log_level="ERROR")
    with TaskHandler(configuration=settings) as handler:
        handler.start_processes()
        handler.join_processes()
