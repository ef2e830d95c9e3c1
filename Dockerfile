FROM --platform=linux/amd64 rust:1.95-slim AS build
WORKDIR /kafletch
COPY . .
RUN scripts/build-static

# Nothing but the binary. It brings its own root certificates.
FROM --platform=linux/amd64 scratch
COPY --from=build /kafletch/target/x86_64-unknown-linux-musl/release/kafletch /kafletch
USER 65534:65534
ENTRYPOINT ["/kafletch"]
