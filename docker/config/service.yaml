# What `docker compose up` serves, beside every built-in. Plug-ins go in this folder, which is mounted at /config.
default: [math]
