/** KubeConfig with OIDC, the cloud auth-providers and proxies. The bundler gives credentials.ts a far smaller one without them. */
export { KubeConfig as FullKubeConfig } from "@kubernetes/client-node/dist/config.js";
