"""The reward service. Its interface is HTTP and `rewardline serve`; every module here is private.

A request goes through six files:

    api/routes.py              the endpoint, which gets its body parsed and its samples as `RawSample`s
    scoring/service.py         admits, validates and records it
    scoring/scorer.py          runs each reward, by way of the cache, and adds up
    runners/in_workers.py      makes the calls, and turns failures into components
    runners/workers/pool.py    gives each call to a worker
    runners/workers/main.py    parses the sample and calls the reward
"""
