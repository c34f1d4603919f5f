# One server on one volume: it cannot be scaled. See docs/recipes/production.md.
services:
  convoke:
    build: .
    restart: unless-stopped
    # Reaps the processes that an MCP server on stdio leaves behind.
    init: true
    ports:
      - "127.0.0.1:8080:8080"
    environment:
      CONVOKE_API_KEY: ${CONVOKE_API_KEY:?export the operator's key}
      CONVOKE_LOG: json
      # These are passed on only if they are set.
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
    volumes:
      - data:/data
      # - ./convoke.toml:/etc/convoke/convoke.toml:ro
    healthcheck:
      # Not /ready, which fails during the drain.
      test: ["CMD", "curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:8080/health"]
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 30s
    # Longer than the server's --drain, since a call that is cut off is paid for again.
    stop_grace_period: 5m30s

volumes:
  data:
