#!/usr/bin/env bash
# Deploys the stack on an empty LocalStack, and prints the variables with which `convoke` reaches it.
# The stack gets CONFIG as its convoke.toml, and OpenAI's and Anthropic's variables from this shell.
set -euo pipefail

[ $# -le 1 ] || { echo "usage: deploy.sh [CONFIG]" >&2; exit 2; }
config=$(if [ $# -eq 1 ]; then cat "$1"; fi)
kit=$(cd "$(dirname "$0")" && pwd)
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/convoke/localstack
port=${LOCALSTACK_PORT:-4566}
# shellcheck source-path=SCRIPTDIR source=env.sh
. "$kit/env.sh"

aws() { "$prefix/python/bin/python" -m awscli --output text "$@"; }
# By way of a pipe, a value is in no process's arguments, and a URL is not fetched.
secret() { printf %s "$4" | aws secretsmanager "$1" "$2" "convoke/$3" --secret-string file:///dev/stdin; }

{
  "$kit/install.sh" "$prefix"
  "$kit/sam.sh" build
  "$kit/stop.sh" "$prefix" "$port"
  "$kit/start.sh" "$prefix" "$port"
  # Each invocation at once is a process on this machine.
  "$kit/sam.sh" deploy --parameter-overrides MaxConcurrency=5 Streaming=false \
    ${OPENAI_BASE_URL:+"OpenAiBaseUrl=$OPENAI_BASE_URL"} \
    ${ANTHROPIC_BASE_URL:+"AnthropicBaseUrl=$ANTHROPIC_BASE_URL"}
} >&2

resource() {
  aws cloudformation describe-stack-resource --stack-name convoke --logical-resource-id "$1" \
    --query StackResourceDetail.PhysicalResourceId
}
# The Url output names a host that is not on loopback.
url=$AWS_ENDPOINT_URL/_aws/execute-api/$(resource Api)/v1
{
  secret put-secret-value --secret-id CONVOKE_PUBLIC_URL "$url"
  if [ -n "$config" ]; then secret put-secret-value --secret-id CONVOKE_CONFIG "$config"; fi
  for name in OPENAI_API_KEY ANTHROPIC_API_KEY; do
    if [ -n "${!name:-}" ]; then secret create-secret --name "$name" "${!name}"; fi
  done
  # Else `convoke doctor` would find that it has never swept.
  aws lambda invoke --function-name "$(resource Sweeper)" /dev/null
} >/dev/null

key=$(aws secretsmanager get-secret-value --secret-id convoke/CONVOKE_API_KEY --query SecretString)
echo "The console is at $url. To stop: $kit/stop.sh $prefix" >&2
printf 'export CONVOKE_URL=%q CONVOKE_API_KEY=%q\n' "$url" "$key"
