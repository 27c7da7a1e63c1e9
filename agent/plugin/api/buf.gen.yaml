# `npx buf generate` in this folder writes the *_pb.ts files.
version: v2
plugins:
  - local: ../../../node_modules/.bin/protoc-gen-es
    out: .
    opt: [target=ts, import_extension=ts]
