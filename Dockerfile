# The `guarded` command with the sample actions, for docker-compose.yml.
# Debian, not Alpine: Temporal's native core needs glibc.
FROM node:24-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json tsconfig.build.json ./
COPY scripts scripts
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:24-bookworm-slim
# The native core reads the system's certificates to reach Temporal over TLS.
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates \
  && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner and mode from these.
RUN install -d -o node -g node -m 700 /core-keys /keys /keys/worker /keys/reviewer
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY deploy/actions.ts deploy/
COPY examples/policies/refunds.yaml examples/policies/
ENV NODE_ENV=production
USER node
ENTRYPOINT ["node", "dist/cli/bin.js"]
