FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /out && strip /out/bin/dropgate

# It has glibc, OpenSSL and the root certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/dropgate /usr/local/bin/dropgate
USER 65532:65532
WORKDIR /etc/dropgate
EXPOSE 9470
ENTRYPOINT ["/usr/local/bin/dropgate"]
CMD ["gate"]
