FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Whoever runs an image cannot turn a feature on.
RUN cargo build --release --locked --features aws

FROM debian:bookworm-slim
# Outside calls use the system's certificates, and the health check uses curl.
# Debian drops superseded versions, so pinned ones would stop installing.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home convoke \
    && install -d -o convoke -g convoke -m 700 /data
COPY --from=build /src/target/release/convoke /usr/local/bin/convoke
# The server reads a convoke.toml that is mounted in its working directory.
WORKDIR /etc/convoke
USER 10001:10001
VOLUME /data
EXPOSE 8080
# No shell comes between, so SIGTERM reaches the server and it drains.
ENTRYPOINT ["convoke"]
# On this address it refuses to start without CONVOKE_API_KEY.
CMD ["serve", "--bind", "0.0.0.0", "--data-dir", "/data"]
