import {
  create,
  type DescMessage,
  type DescMethod,
  type DescService,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import {
  Client,
  credentials,
  type MethodDefinition,
  type ServerUnaryCall,
  type ServerWritableStream,
  type ServiceDefinition,
  type sendUnaryData,
  status,
  type UntypedHandleCall,
  type UntypedServiceImplementation,
} from "@grpc/grpc-js";
import { messageOf } from "../../core/text/errors.ts";

type Request<Method extends DescMethod> = MessageShape<Method["input"]>;
type Response<Method extends DescMethod> = MessageInitShape<Method["output"]>;

/** What a unary handler throws is what the kubelet shows to the user. */
type Handler<Method extends DescMethod> = Method["methodKind"] extends "server_streaming"
  ? (stream: ServerWritableStream<Request<Method>, Response<Method>>) => void
  : (request: Request<Method>) => Response<Method> | Promise<Response<Method>>;

export type Handlers<Service extends DescService> = {
  readonly [Name in keyof Service["method"]]: Handler<Service["method"][Name]>;
};

export type Implementation = readonly [ServiceDefinition, UntypedServiceImplementation];

/** `serviceName` is for another version of the service that has the same messages. */
export function implement<Service extends DescService>(
  service: Service,
  handlers: Handlers<Service>,
  serviceName = service.typeName,
): Implementation {
  const byMethod = <Value>(make: (method: DescMethod) => Value): Record<string, Value> =>
    Object.fromEntries(service.methods.map((method) => [method.localName, make(method)]));
  const handle = ({ localName, methodKind }: DescMethod): UntypedHandleCall => {
    const handler = handlers[localName] as (argument: unknown) => unknown;
    if (methodKind !== "unary") return handler;
    return ({ request }: ServerUnaryCall<unknown, unknown>, answer: sendUnaryData<unknown>) =>
      void (async () => handler(request))().then(
        (response) => answer(null, response),
        (error: unknown) => answer({ code: status.FAILED_PRECONDITION, details: messageOf(error) }),
      );
  };
  return [byMethod((method) => definitionOf(method, serviceName)), byMethod(handle)];
}

/** One call on a connection of its own. */
export function call<Method extends DescMethod>(
  socket: string,
  method: Method,
  request: MessageInitShape<Method["input"]>,
  timeoutMs: number,
): Promise<MessageShape<Method["output"]>> {
  const client = connect(socket);
  const { path, requestSerialize, responseDeserialize } = definitionOf(method);
  const options = { deadline: Date.now() + timeoutMs };
  return new Promise((resolve, reject) =>
    client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, options, (error, response) => {
      client.close();
      if (error) reject(new Error(error.details, { cause: error }));
      else resolve(response as MessageShape<Method["output"]>);
    }),
  );
}

export function connect(socket: string): Client {
  // A unix socket is behind no proxy, and a shared pool would keep the backoff of an earlier failure.
  const options = { "grpc.enable_channelz": 0, "grpc.enable_http_proxy": 0, "grpc.use_local_subchannel_pool": 1 };
  return new Client(`unix:${socket}`, credentials.createInsecure(), options);
}

export function definitionOf(
  method: DescMethod,
  serviceName = method.parent.typeName,
): MethodDefinition<unknown, unknown> {
  const { name, input, output, methodKind } = method;
  const encoder = (schema: DescMessage) => (message: unknown) =>
    Buffer.from(toBinary(schema, create(schema, message as MessageInitShape<DescMessage>)));
  return {
    path: `/${serviceName}/${name}`,
    requestStream: false,
    responseStream: methodKind === "server_streaming",
    requestSerialize: encoder(input),
    requestDeserialize: (bytes) => fromBinary(input, bytes),
    responseSerialize: encoder(output),
    responseDeserialize: (bytes) => fromBinary(output, bytes),
  };
}
