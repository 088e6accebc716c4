# From the repository's root: docker build -f infra/Dockerfile -t certrotor .

# The bundle is plain JavaScript, so one native build serves every target platform.
FROM --platform=$BUILDPLATFORM node:24-slim AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npx tsx scripts/bundle.ts

FROM node:24-slim
COPY --from=build /src/dist/bundle/cli /src/LICENSE /opt/certrotor/
ENV NODE_ENV=production
# Where certrotor.yaml is mounted. Named in CERTROTOR_CONFIG, even scan and discover would need it.
WORKDIR /etc/certrotor
# By number, or the kubelet cannot verify runAsNonRoot.
USER 1000:1000
EXPOSE 8080
# V8 would size its heap by the machine. It also does not count the native memory of dead
# certificates and connections, which only a full collection frees.
ENTRYPOINT ["node", "--max-semi-space-size=8", "--heap-growing-percent=20", "/opt/certrotor/certrotor.js"]
CMD ["serve", "--host", "0.0.0.0"]
