# The base must use glibc and hold libudev.so.1, which libusb links to. Debian has it for apt.
ARG BASE=docker.io/library/node:24-bookworm-slim

# Every RUN is on the build machine's own architecture, so a build for another one needs no emulator.
FROM --platform=$BUILDPLATFORM $BASE AS bundle
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY agent agent
COPY scripts scripts
RUN npm run build

FROM --platform=$BUILDPLATFORM $BASE AS native
ARG TARGETARCH
WORKDIR /src
COPY package.json package-lock.json ./
# The bundle holds every other dependency. The usb package carries binaries for every platform, and libusb's source.
RUN case "$TARGETARCH" in \
      amd64) cpu=x64 ;; \
      arm64) cpu=arm64 ;; \
      *) echo "cannot build for \"$TARGETARCH\": use BuildKit or Buildah, for linux/amd64 or linux/arm64" >&2; exit 1 ;; \
    esac \
 && npm ci --ignore-scripts --no-audit --no-fund --omit=dev --os=linux --cpu="$cpu" \
 && cd node_modules \
 && find . -mindepth 1 -maxdepth 1 ! -name koffi ! -name @koromix ! -name usb ! -name node-gyp-build -exec rm -r {} + \
 && find usb/prebuilds -mindepth 1 -maxdepth 1 ! -name "linux-$cpu" -exec rm -r {} + \
 && find usb/libusb -mindepth 1 -maxdepth 1 ! -name COPYING -exec rm -r {} + \
 && rm -rf usb/prebuilds/*/*.musl.node @koromix/*/musl_* usb/src usb/test koffi/doc koffi/lib koffi/vendor \
 && find . -type d -empty -delete \
 && ls usb/prebuilds/*/*.node @koromix/koffi-linux-"$cpu"/*/koffi.node

# Without this flag, Buildah 1.28 keeps the platform of the stage before, and puts an amd64 Node in the arm64 image.
FROM --platform=$TARGETPLATFORM $BASE
LABEL org.opencontainers.image.title=hwlabel \
      org.opencontainers.image.description="Labels Kubernetes Nodes with their USB, PCI and other devices, and hands them to pods" \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=native /src/node_modules /app/node_modules
COPY --from=bundle /src/dist /app/dist
COPY LICENSE /app/
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["node", "/app/dist/hwlabel.js"]
CMD ["run"]
