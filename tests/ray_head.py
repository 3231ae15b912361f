"""A Ray cluster of one node on loopback. It prints its address, and ends when its input closes.

`ray start` would do, but its API server asks cloud metadata addresses where it runs, even with the
dashboard and usage statistics off. This starts the node without that server.
"""

import sys

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this holds Ray to loopback anywhere, with no search for an outward route.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # With a token of its own, Ray writes none to the home folder.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "for-tests-only",
}

if __name__ == "__main__":
    import os

    os.environ.update(ENVIRONMENT)
    import ray
    from ray._private.node import Node

    assert Node.start_api_server
    Node.start_api_server = lambda *_, **__: None
    context = ray.init(
        "local",
        num_cpus=2,
        num_gpus=0,
        resources={"TPU": 0},  # Describing a TPU asks a metadata address too.
        include_dashboard=False,
        object_store_memory=80 * 2**20,
        log_to_driver=False,
        _temp_dir=sys.argv[1],
    )
    print(context.address_info["gcs_address"], flush=True)
    sys.stdin.read()
    ray.shutdown()
