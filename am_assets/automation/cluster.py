"""Scale-out: Dagster's Celery executor, with Redis as the broker."""

import logging
import os
import socket
import threading
import time
from typing import Any

import dagster as dg

from am_assets.lake.errors import InputError, SetupError
from am_assets.lake.operation import Cluster, run_environment
from am_assets.lake.paths import Lake

try:
    import dagster_celery
    from celery.worker import state
    from dagster_celery.make_app import make_app
    from dagster_celery.tasks import create_task
except ImportError:
    raise SetupError(
        '[cluster] needs the extra packages: pip install ".[cluster]" in the checkout.'
    ) from None


def _celery_settings(cluster: Cluster) -> dict[str, Any]:
    return {
        # A step is acknowledged when it ends, so that the broker can hand a lost one to another worker.
        "task_acks_late": True,
        "worker_prefetch_multiplier": 1,
        "task_default_queue": "dagster",
        "broker_transport_options": {"visibility_timeout": cluster.lost_after_s},
        "broker_connection_retry_on_startup": True,
    }


def celery_executor(cluster: Cluster) -> dg.ExecutorDefinition:
    url = cluster.redis_url
    return dagster_celery.celery_executor.configured(
        {"broker": url, "backend": url, "config_source": _celery_settings(cluster)}
    )


def work(lake: Lake, concurrency: int) -> None:
    """Be a Celery worker until stopped."""
    cluster = Cluster.of(lake)
    if not cluster.host:
        raise InputError(f'{lake.settings_file} names no cluster. Add [cluster] with host = "...".')
    os.environ.update(run_environment(), AM_LAKE=str(lake.root))
    url = cluster.redis_url
    app = make_app({"broker": url, "backend": url, "config_source": _celery_settings(cluster)})
    create_task(app)
    threading.Thread(target=_keep_watch, args=(app, cluster), daemon=True).start()
    name = f"am-{os.getpid()}@{socket.gethostname()}"
    # A fresh process for each step, because Dagster remembers the definitions that it has loaded.
    options = [f"--hostname={name}", f"--concurrency={concurrency}", "--max-tasks-per-child=1"]
    app.worker_main(["worker", "--loglevel=INFO", "--without-mingle", "--without-gossip", *options])


def _keep_watch(app: Any, cluster: Cluster) -> None:
    """Renew the claim on this worker's steps, and requeue those that a silent worker has stopped renewing.

    Celery alone requeues by age: it would either repeat every long step, or wait an hour for a lost one.
    """
    while True:
        time.sleep(cluster.lost_after_s / 5)
        try:
            with app.connection_for_write() as connection:
                channel = connection.default_channel
                claims = {
                    request.message.delivery_tag: time.time() for request in tuple(state.reserved_requests)
                }
                if claims:
                    channel.client.zadd(channel.unacked_index_key, claims, xx=True)
                channel.qos.restore_visible(interval=1)
        except Exception as error:
            logging.getLogger("celery").warning("Redis did not answer: %s", error)
