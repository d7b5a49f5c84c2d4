engine: claude
engines:
  my-helper:
    model: coder
    command: helper --acp
    protocol: openai_chat
    env:
      HELPER_FLAGS: --url={url}
    write:
      - ~/.helper
mcp_servers:
  web-browser:
    command: npx
    args:
      - browser-mcp
    timeout: 2m
  team-tracker:
    url: https://tracker.example.org/mcp
    headers:
      Authorization: Bearer ${TRACKER_TOKEN}
environment:
  allow:
    - NPM_TOKEN
ops:
  rotate_at: 4096
model_calls:
  silence: 90
  retry_for: 2 hours
  park_after: 5m
  cache: 1h
jobs:
  capture: 1.5 GiB
  keep: 4 weeks
  keep_size: 8G
  server_after: 30s
  idle_after: 1h
limits:
  job:
    memory: 4G
    processes: 512
    cpu: 2
  agent:
    memory: 50%
    processes: none
    cpu: 350%
  children:
    at_once: 4
    per_turn: 12
  turn:
    model_calls: 80
checkpoints:
  file_size: 8M
  size: 1G
  keep: 3d
storage:
  pack_after: 12h
sandbox:
  enabled: false
  network: off
  write:
    - ~/datasets
  hide:
    - ~/.npmrc
policy:
  classes:
    network: hold
  rules:
    - command: make deploy
      class: publish
      verdict: refuse
monitor:
  every: 2m
  on_diverged: revoke
fleet:
  tries: 5
  retry_after: 500ms
  returns: 1
  sync_every: 1h
  job_wait: 2h
desktop:
  notifications: no
  keep_awake: no
notify:
  command: tell-me --loudly
  timeout: 10s
web:
  port: 8470
  hosts:
    - box.example.org
projects:
  ~/shop:
    engine: codex
    copy:
      - .env
    setup: npm ci
    gate:
      - npm run lint
      - npm test
    pull_request: gh pr create --fill
    code_remote: origin
    sandbox:
      network: off
      hide:
        - secrets
    limits:
      job:
        processes: 64
    policy:
      classes:
        publish: refuse
      rules:
        - command: git push origin feature/*
          verdict: pass
        - command: docker compose up
          unconfined: true
          files:
            - compose.yaml
