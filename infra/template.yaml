AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Convoke, a durable orchestrator for AI agents.

# A list is a String with commas and no spaces. LocalStack can neither update nor delete a stack
# that has a CommaDelimitedList.
Parameters:
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: The functions' processor. sam build must be given the same value.
  Model:
    Type: String
    Default: ""
    Description: The model of a flow that names none, as provider/name. Fallbacks follow after commas.
  OpenAiBaseUrl:
    Type: String
    Default: ""
    Description: An OpenAI-compatible server, with its /v1. Leave it empty for OpenAI.
  AnthropicBaseUrl:
    Type: String
    Default: ""
    Description: An Anthropic-compatible server, without /v1. Leave it empty for Anthropic.
  BedrockModelArns:
    Type: String
    Default: ""
    Description: >-
      The Bedrock models and inference profiles that runs may call, with commas between. A profile
      needs its model too, in each of its regions.
  FunctionArns:
    Type: String
    Default: ""
    Description: The Lambda functions that flows may invoke, with commas between.
  WorkerPolicyArns:
    Type: String
    Default: ""
    Description: Further managed policies for the workers' role, with commas between.
  EventQueueArns:
    Type: String
    Default: ""
    Description: The SQS queues that EVENT tasks may send to, with commas between.
  ConnectionRoleArns:
    Type: String
    Default: ""
    Description: The roles that SigV4 connections may assume, with commas between.
  EventSources:
    Type: String
    Default: ""
    Description: The sources of the EventBridge events that may start runs, with commas between.
  EventBusName:
    Type: String
    Default: default
    Description: The bus that those events come on.
  NotifyBusArns:
    Type: String
    Default: ""
    Description: The EventBridge buses that may be told of runs' ends, with commas between.
  BaseUrl:
    Type: String
    Default: ""
    AllowedPattern: "^(https?://[^ ]*[^ /])?$"
    ConstraintDescription: must be empty, or a URL that does not end in a slash
    Description: >-
      The URL at which callers reach the v1 stage, such as a custom domain. Leave it empty for the
      execute-api address.
  Streaming:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether replies over A2A, AG-UI and the agent API are streamed. LocalStack cannot stream.
  AllowedOrigins:
    Type: String
    Default: ""
    Description: The web pages that may call agents, as https://app.example.com, with commas between.
  MaxRequestsPerSecond:
    Type: Number
    Default: 500
    MinValue: 1
    Description: The API's rate, and its burst, over all callers. Past it, they get 429.
  MaxConcurrency:
    Type: String
    Default: "100"
    AllowedPattern: "^([2-9]|[1-9][0-9]{1,2}|1000)?$"
    ConstraintDescription: must be empty, or from 2 to 1000
    Description: How many invocations each queue drives at once. Empty lifts the cap.
  GatewayMemory:
    Type: Number
    Default: 512
    MinValue: 256
    MaxValue: 10240
    Description: The MB of the functions that answer requests.
  WorkerMemory:
    Type: Number
    Default: 256
    MinValue: 256
    MaxValue: 10240
    Description: The MB of the function that waits for models and agents. A reply may be a 32nd of it.
  LargeMemory:
    Type: Number
    Default: 2048
    MinValue: 1024
    MaxValue: 10240
    Description: The MB of the other functions. An expression may take half of it, up to 1 GiB.
  RateLimit:
    Type: String
    Default: ""
    AllowedPattern: "^[0-9]*$"
    Description: A caller's most requests in a minute, or 0 for any. Leave it empty for 30000.
  A2a:
    Type: String
    Default: "on"
    AllowedValues: ["on", "off"]
    Description: Whether any workflow is served as an agent.
  A2aServe:
    Type: String
    Default: ""
    Description: Workflows to serve although they do not opt in, with commas between, or * for all.
  A2aPath:
    Type: String
    Default: ""
    Description: The base path in agents' URLs. Leave it empty for /a2a, the only one that streams.
  MaxPayloadBytes:
    Type: String
    Default: ""
    AllowedPattern: "^([1-9][0-9]*)?$"
    Description: The largest input or output. Leave it empty for the usual limit.
  MaxVariablesBytes:
    Type: String
    Default: ""
    AllowedPattern: "^([1-9][0-9]*)?$"
    Description: The most bytes of a run's variables. Leave it empty for the usual limit.
  MaxHistoryBytes:
    Type: String
    Default: ""
    AllowedPattern: "^([1-9][0-9]*)?$"
    Description: The most bytes of a run's log. Leave it empty for the usual limit.
  MaxForkWidth:
    Type: String
    Default: ""
    AllowedPattern: "^([1-9][0-9]*)?$"
    Description: The most branches of a fork. Leave it empty for the usual limit.
  MaxLoopPasses:
    Type: String
    Default: ""
    AllowedPattern: "^([1-9][0-9]*)?$"
    Description: The most passes of a loop. Leave it empty for the usual limit.
  MaxNesting:
    Type: String
    Default: ""
    AllowedPattern: "^([1-9][0-9]*)?$"
    Description: How deeply tasks may nest. Leave it empty for the usual limit.
  MaxDepth:
    Type: String
    Default: ""
    AllowedPattern: "^([1-9][0-9]*)?$"
    Description: How deeply runs may start runs. Leave it empty for the usual limit.
  RetentionDays:
    Type: String
    Default: ""
    AllowedPattern: "^([0-9]*[1-9][0-9]*([.][0-9]+)?|0[.][0-9]*[1-9][0-9]*)?$"
    ConstraintDescription: must be empty, or a number above 0
    Description: How long a tree of runs is kept after it has ended. Leave it empty to keep all.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues:
      [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Description: How long the functions' logs are kept.
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: The SNS topic that the alarms tell. Leave it empty to tell nobody.
  OtlpEndpoint:
    Type: String
    Default: ""
    Description: An OpenTelemetry collector, as OTEL_EXPORTER_OTLP_ENDPOINT.
  KmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: "^(arn:[^:]+:kms:[^:]+:[0-9]{12}:key/.+)?$"
    ConstraintDescription: must be empty, or the ARN of a key and not of an alias
    Description: >-
      Your key for the table, bucket, queues, secrets and logs. Leave it empty for AWS's keys. Do not
      change it once the stack holds data.
  SubnetIds:
    Type: String
    Default: ""
    Description: Private subnets for the functions, with commas between. Leave it empty for no VPC.
  SecurityGroupIds:
    Type: String
    Default: ""
    Description: The functions' security groups, with commas between.
  PermissionsBoundaryArn:
    Type: String
    Default: ""
    Description: A permissions boundary for the four roles.

Rules:
  WholeVpc:
    RuleCondition: !Or [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
    Assertions:
      - Assert: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
        AssertDescription: A VPC needs both SubnetIds and SecurityGroupIds.

Conditions:
  HasBedrockModels: !Not [!Equals [!Ref BedrockModelArns, ""]]
  HasFunctions: !Not [!Equals [!Ref FunctionArns, ""]]
  HasWorkerPolicies: !Not [!Equals [!Ref WorkerPolicyArns, ""]]
  HasEventQueues: !Not [!Equals [!Ref EventQueueArns, ""]]
  HasConnectionRoles: !Not [!Equals [!Ref ConnectionRoleArns, ""]]
  HasEventSources: !Not [!Equals [!Ref EventSources, ""]]
  HasNotifyBuses: !Not [!Equals [!Ref NotifyBusArns, ""]]
  HasBaseUrl: !Not [!Equals [!Ref BaseUrl, ""]]
  Streams: !Equals [!Ref Streaming, "true"]
  HasCap: !Not [!Equals [!Ref MaxConcurrency, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  HasCollector: !Not [!Equals [!Ref OtlpEndpoint, ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasVpc: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: !Ref LargeMemory
    # A run is a long chain of functions and queues, which Lambda would cut after about 16 hops.
    RecursiveLoop: Allow
    LoggingConfig:
      LogGroup: !Ref Logs
    VpcConfig: !If
      - HasVpc
      - SubnetIds: !Split [",", !Ref SubnetIds]
        SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]
      - !Ref AWS::NoValue
    Environment:
      Variables:
        CONVOKE_TABLE: !Ref Table
        CONVOKE_BUCKET: !Ref Bucket
        CONVOKE_RESULTS_QUEUE: !Ref ResultsQueue
        CONVOKE_TIMERS_QUEUE: !Ref TimersQueue
        CONVOKE_CALLS_QUEUE: !Ref CallsQueue
        CONVOKE_QUICK_QUEUE: !Ref QuickQueue
        CONVOKE_HEAVY_QUEUE: !Ref HeavyQueue
        CONVOKE_QUEUE_CAP: !Ref MaxConcurrency
        CONVOKE_EVENTS_QUEUE: !Ref EventsQueue
        CONVOKE_MODEL: !Ref Model
        CONVOKE_ALLOWED_ORIGINS: !Ref AllowedOrigins
        CONVOKE_RATE_LIMIT: !Ref RateLimit
        CONVOKE_A2A: !Ref A2a
        CONVOKE_A2A_SERVE: !Ref A2aServe
        CONVOKE_A2A_PATH: !Ref A2aPath
        CONVOKE_MAX_PAYLOAD_BYTES: !Ref MaxPayloadBytes
        CONVOKE_MAX_VARIABLES_BYTES: !Ref MaxVariablesBytes
        CONVOKE_MAX_HISTORY_BYTES: !Ref MaxHistoryBytes
        CONVOKE_MAX_FORK_WIDTH: !Ref MaxForkWidth
        CONVOKE_MAX_LOOP_PASSES: !Ref MaxLoopPasses
        CONVOKE_MAX_NESTING: !Ref MaxNesting
        CONVOKE_MAX_DEPTH: !Ref MaxDepth
        CONVOKE_SECRETS_PREFIX: !Ref AWS::StackName
        OTEL_EXPORTER_OTLP_ENDPOINT: !If [HasCollector, !Ref OtlpEndpoint, !Ref AWS::NoValue]

Resources:
  # Functions. The caps are on the API and the mappings. Reserved concurrency would throttle
  # deliveries into the dead-letter queues, and a new account has none to reserve.

  Api:
    Type: AWS::Serverless::Api
    Properties:
      Name: !Ref AWS::StackName
      StageName: v1
      EndpointConfiguration: {Type: REGIONAL}
      # Without a version, SAM adds a second stage named Stage.
      OpenApiVersion: 3.0.1
      MethodSettings:
        - ResourcePath: /*
          HttpMethod: "*"
          ThrottlingRateLimit: !Ref MaxRequestsPerSecond
          ThrottlingBurstLimit: !Ref MaxRequestsPerSecond
      # A path with no method of its own, such as /api/workflow, falls to /{proxy+}.
      DefinitionBody:
        openapi: 3.0.1
        # SAM deploys the API again when a parameter in here changes, but not when a condition does.
        info: {title: !Ref AWS::StackName, version: "1", description: !Sub "Streaming: ${Streaming}"}
        paths:
          /:
            x-amazon-apigateway-any-method:
              responses: {}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Gateway.Arn}/invocations
          /{proxy+}:
            x-amazon-apigateway-any-method:
              responses: {}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Gateway.Arn}/invocations
          /a2a/{proxy+}:
            x-amazon-apigateway-any-method:
              responses: {}
              x-amazon-apigateway-integration: !If
                - Streams
                - type: aws_proxy
                  httpMethod: POST
                  uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2021-11-15/functions/${Streamer.Arn}/response-streaming-invocations
                  responseTransferMode: STREAM
                  timeoutInMillis: 900000
                - type: aws_proxy
                  httpMethod: POST
                  uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Gateway.Arn}/invocations
          /ag-ui/{proxy+}:
            x-amazon-apigateway-any-method:
              responses: {}
              x-amazon-apigateway-integration: !If
                - Streams
                - type: aws_proxy
                  httpMethod: POST
                  uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2021-11-15/functions/${Streamer.Arn}/response-streaming-invocations
                  responseTransferMode: STREAM
                  timeoutInMillis: 900000
                - type: aws_proxy
                  httpMethod: POST
                  uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Gateway.Arn}/invocations
          /api/workflow/{id}/stream:
            x-amazon-apigateway-any-method:
              responses: {}
              x-amazon-apigateway-integration: !If
                - Streams
                - type: aws_proxy
                  httpMethod: POST
                  uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2021-11-15/functions/${Streamer.Arn}/response-streaming-invocations
                  responseTransferMode: STREAM
                  timeoutInMillis: 900000
                - type: aws_proxy
                  httpMethod: POST
                  uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Gateway.Arn}/invocations
          /api/agent/stream/{id}:
            x-amazon-apigateway-any-method:
              responses: {}
              x-amazon-apigateway-integration: !If
                - Streams
                - type: aws_proxy
                  httpMethod: POST
                  uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2021-11-15/functions/${Streamer.Arn}/response-streaming-invocations
                  responseTransferMode: STREAM
                  timeoutInMillis: 900000
                - type: aws_proxy
                  httpMethod: POST
                  uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Gateway.Arn}/invocations

  Gateway:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: gateway}}
    Properties:
      CodeUri: ../functions
      Role: !GetAtt GatewayRole.Arn
      MemorySize: !Ref GatewayMemory
      Timeout: 29

  GatewayPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Gateway
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*

  # The gateway again, for replies that are streamed.
  Streamer:
    Type: AWS::Serverless::Function
    Condition: Streams
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: gateway}}
    Properties:
      CodeUri: ../functions
      Role: !GetAtt GatewayRole.Arn
      MemorySize: !Ref GatewayMemory
      Timeout: 900
      Environment:
        Variables:
          CONVOKE_STREAMS: "true"

  StreamerPermission:
    Type: AWS::Lambda::Permission
    Condition: Streams
    Properties:
      FunctionName: !Ref Streamer
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*

  Orchestrator:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: orchestrator}}
    Properties:
      CodeUri: ../functions
      Role: !GetAtt OrchestratorRole.Arn
      Timeout: 120
      Events:
        Results:
          Type: SQS
          Properties:
            Queue: !GetAtt ResultsQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: !If [HasCap, {MaximumConcurrency: !Ref MaxConcurrency}, !Ref AWS::NoValue]
        Timers:
          Type: SQS
          Properties:
            Queue: !GetAtt TimersQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: !If [HasCap, {MaximumConcurrency: !Ref MaxConcurrency}, !Ref AWS::NoValue]

  # It waits for models and agents, and is billed as it does, so it is small.
  Worker:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: worker}}
    Properties:
      CodeUri: ../functions
      Role: !GetAtt WorkerRole.Arn
      MemorySize: !Ref WorkerMemory
      Timeout: 900
      Environment:
        Variables:
          CONVOKE_IS_SMALL: "true"
          OPENAI_BASE_URL: !Ref OpenAiBaseUrl
          ANTHROPIC_BASE_URL: !Ref AnthropicBaseUrl
      Events:
        Calls:
          Type: SQS
          Properties:
            Queue: !GetAtt CallsQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: !If [HasCap, {MaximumConcurrency: !Ref MaxConcurrency}, !Ref AWS::NoValue]

  # HTTP and MCP calls, and whatever is too large for Worker.
  HeavyWorker:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: worker}}
    Properties:
      CodeUri: ../functions
      Role: !GetAtt WorkerRole.Arn
      Timeout: 900
      Environment:
        Variables:
          OPENAI_BASE_URL: !Ref OpenAiBaseUrl
          ANTHROPIC_BASE_URL: !Ref AnthropicBaseUrl
      Events:
        Calls:
          Type: SQS
          Properties:
            Queue: !GetAtt HeavyQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: !If [HasCap, {MaximumConcurrency: !Ref MaxConcurrency}, !Ref AWS::NoValue]

  # Polls, orders, notices and events, none of which may wait behind a slow call.
  QuickWorker:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: worker}}
    Properties:
      CodeUri: ../functions
      Role: !GetAtt WorkerRole.Arn
      Timeout: 80
      Environment:
        Variables:
          OPENAI_BASE_URL: !Ref OpenAiBaseUrl
          ANTHROPIC_BASE_URL: !Ref AnthropicBaseUrl
      Events:
        Calls:
          Type: SQS
          Properties:
            Queue: !GetAtt QuickQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: !If [HasCap, {MaximumConcurrency: !Ref MaxConcurrency}, !Ref AWS::NoValue]
        Triggers:
          Type: SQS
          Properties:
            Queue: !GetAtt EventsQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: !If [HasCap, {MaximumConcurrency: !Ref MaxConcurrency}, !Ref AWS::NoValue]

  Sweeper:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: sweeper}}
    Properties:
      CodeUri: ../functions
      Role: !GetAtt SweeperRole.Arn
      Timeout: 55
      Environment:
        Variables:
          CONVOKE_RETENTION_DAYS: !Ref RetentionDays
      Events:
        EachMinute:
          Type: Schedule
          Properties: {Schedule: rate(1 minute)}

  # Storage. Deleting the stack keeps it, since it holds every run.

  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      DeletionProtectionEnabled: true
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: !If
        - HasKey
        - {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}
        - !Ref AWS::NoValue
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: time_shard, AttributeType: S}
        - {AttributeName: time_ms, AttributeType: "N"}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: by_time
          KeySchema:
            - {AttributeName: time_shard, KeyType: HASH}
            - {AttributeName: time_ms, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [facts]}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - !If
            - HasKey
            - BucketKeyEnabled: true
              ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn}
            - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          # Large messages and outcomes. They outlive the messages and claims that name them.
          - {Id: transient, Status: Enabled, Prefix: transient/, ExpirationInDays: 30}
          # A restored table names objects that were deleted since, up to 35 days ago.
          - Id: deleted
            Status: Enabled
            NoncurrentVersionExpiration: {NoncurrentDays: 35}
            ExpiredObjectDeleteMarker: true

  BucketNeedsTls:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition: {Bool: {"aws:SecureTransport": "false"}}

  # Queues. A visibility timeout is just above its function's timeout, as Lambda requires. It
  # matters only after a crash, so the slow workers set a shorter one, and keep renewing it.

  ResultsQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      VisibilityTimeout: 150
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadResults.Arn, maxReceiveCount: 6}
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]

  TimersQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 150
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadTimers.Arn, maxReceiveCount: 6}
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]

  CallsQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 960
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadCalls.Arn, maxReceiveCount: 6}
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]

  HeavyQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 960
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadCalls.Arn, maxReceiveCount: 6}
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]

  QuickQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 85
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadCalls.Arn, maxReceiveCount: 6}
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]

  # Other people's messages, which start runs. Unlike the rest, no log could give them back.
  EventsQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      VisibilityTimeout: 85
      MessageRetentionPeriod: 1209600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadEvents.Arn, maxReceiveCount: 6}
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]

  EventsRule:
    Type: AWS::Events::Rule
    Condition: HasEventSources
    Properties:
      EventBusName: !Ref EventBusName
      EventPattern: {source: !Split [",", !Ref EventSources]}
      Targets:
        - Id: convoke
          Arn: !GetAtt EventsQueue.Arn
          DeadLetterConfig: {Arn: !GetAtt UndeliveredEvents.Arn}

  # EventBridge drops at once what it may not deliver. The likely cause is the policy of KmsKeyArn,
  # so this queue is not under that key.
  UndeliveredEvents:
    Type: AWS::SQS::Queue
    Condition: HasEventSources
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  DeadResults:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      MessageRetentionPeriod: 1209600
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]

  DeadTimers:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]

  DeadCalls:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]

  DeadEvents:
    Type: AWS::SQS::Queue
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      MessageRetentionPeriod: 1209600
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]

  # A queue has one policy, so this one is apart from the next.
  EventsQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref EventsQueue, !If [HasEventSources, !Ref UndeliveredEvents, !Ref AWS::NoValue]]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: "*" # The queue that has the policy.
            Condition: {Bool: {"aws:SecureTransport": "false"}}
          - !If
            - HasEventSources
            - Effect: Allow
              Principal: {Service: events.amazonaws.com}
              Action: sqs:SendMessage
              Resource: "*"
              Condition: {ArnEquals: {"aws:SourceArn": !GetAtt EventsRule.Arn}}
            - !Ref AWS::NoValue

  QueuesNeedTls:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues:
        - !Ref ResultsQueue
        - !Ref TimersQueue
        - !Ref CallsQueue
        - !Ref HeavyQueue
        - !Ref QuickQueue
        - !Ref DeadResults
        - !Ref DeadTimers
        - !Ref DeadCalls
        - !Ref DeadEvents
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: "*" # The queue that has the policy.
            Condition: {Bool: {"aws:SecureTransport": "false"}}

  # Secrets. Add your own beside them, such as STACK/OPENAI_API_KEY.

  ApiKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Name: !Sub ${AWS::StackName}/CONVOKE_API_KEY
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      Description: The key that users send to the gateway.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  SelfToken:
    Type: AWS::SecretsManager::Secret
    Properties:
      Name: !Sub ${AWS::StackName}/CONVOKE_SELF_TOKEN
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      Description: The credential, good for A2A only, with which the stack delegates to itself.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  # A deployment leaves the value that you put here, for as long as this resource is unchanged.
  Config:
    Type: AWS::SecretsManager::Secret
    Properties:
      Name: !Sub ${AWS::StackName}/CONVOKE_CONFIG
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      Description: The stack's convoke.toml.
      SecretString: "# convoke.toml"

  # The API depends on the gateway, so the gateway's variables cannot name the API.
  PublicUrl:
    Type: AWS::SecretsManager::Secret
    Properties:
      Name: !Sub ${AWS::StackName}/CONVOKE_PUBLIC_URL
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      Description: The stack's base URL, stage included. It is not secret.
      SecretString: !If
        - HasBaseUrl
        - !Ref BaseUrl
        - !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v1

  # Permissions. The roles that SAM would make can read every queue in the account.

  # What all need: to log, and to load, step and erase a run.
  FunctionPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Logs.Arn
          - Effect: Allow
            Action:
              - dynamodb:BatchWriteItem
              - dynamodb:DeleteItem
              - dynamodb:GetItem
              - dynamodb:Query
              - dynamodb:UpdateItem
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: [s3:DeleteObject, s3:GetObject, s3:PutObject]
            Resource: !Sub "${Bucket.Arn}/*"
          # Without it, S3 also answers 403 in place of 404 for an object that was just replaced.
          - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
          - Effect: Allow
            Action: sqs:SendMessage
            Resource:
              - !GetAtt ResultsQueue.Arn
              - !GetAtt TimersQueue.Arn
              - !GetAtt CallsQueue.Arn
              - !GetAtt HeavyQueue.Arn
              - !GetAtt QuickQueue.Arn
          - !If
            - HasCollector
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/OTEL_EXPORTER_OTLP_HEADERS*
            - !Ref AWS::NoValue
          - !If
            - HasKey
            - Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KmsKeyArn
              Condition:
                StringEquals:
                  kms:ViaService:
                    - !Sub dynamodb.${AWS::Region}.amazonaws.com
                    - !Sub logs.${AWS::Region}.amazonaws.com
                    - !Sub s3.${AWS::Region}.amazonaws.com
                    - !Sub secretsmanager.${AWS::Region}.amazonaws.com
                    - !Sub sqs.${AWS::Region}.amazonaws.com
            - !Ref AWS::NoValue
          - !If
            - HasKey
            - Effect: Allow
              Action: kms:GenerateDataKey
              Resource: !Ref KmsKeyArn
              Condition:
                StringEquals:
                  kms:ViaService:
                    - !Sub logs.${AWS::Region}.amazonaws.com
                    - !Sub s3.${AWS::Region}.amazonaws.com
                    - !Sub sqs.${AWS::Region}.amazonaws.com
            - !Ref AWS::NoValue
          - !If
            - HasKey
            - Effect: Allow
              Action: [kms:DescribeKey, kms:Encrypt]
              Resource: !Ref KmsKeyArn
              Condition:
                StringEquals:
                  kms:ViaService:
                    - !Sub logs.${AWS::Region}.amazonaws.com
            - !Ref AWS::NoValue
          # Lambda makes the network interfaces with this role, and the functions' code may not.
          - !If
            - HasVpc
            - Effect: Allow
              Action:
                - ec2:AssignPrivateIpAddresses
                - ec2:CreateNetworkInterface
                - ec2:DeleteNetworkInterface
                - ec2:DescribeNetworkInterfaces
                - ec2:DescribeSubnets
                - ec2:UnassignPrivateIpAddresses
              Resource: "*"
            - !Ref AWS::NoValue
          - !If
            - HasVpc
            - Effect: Deny
              Action:
                - ec2:AssignPrivateIpAddresses
                - ec2:CreateNetworkInterface
                - ec2:DeleteNetworkInterface
                - ec2:DescribeNetworkInterfaces
                - ec2:DescribeSubnets
                - ec2:UnassignPrivateIpAddresses
              Resource: "*"
              Condition: {"Null": {"lambda:SourceFunctionArn": "false"}}
            - !Ref AWS::NoValue

  GatewayRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns: [!Ref FunctionPolicy]
      Policies:
        - PolicyName: gateway
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/by_time"}
              - {Effect: Allow, Action: dynamodb:BatchGetItem, Resource: !GetAtt Table.Arn}
              # The stack's own, and those in polled tasks' inputs. No provider's or connection's.
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource:
                  - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/CONVOKE_*
                  - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/CONDUCTOR_SECRET_*
              # For `convoke doctor`. The action takes no resource.
              - {Effect: Allow, Action: lambda:GetAccountSettings, Resource: "*"}
              # For `convoke doctor` and `convoke redrive`. SQS moves messages with its caller's rights.
              - Effect: Allow
                Action: [sqs:GetQueueAttributes, sqs:SendMessage]
                Resource:
                  - !GetAtt ResultsQueue.Arn
                  - !GetAtt TimersQueue.Arn
                  - !GetAtt CallsQueue.Arn
                  - !GetAtt HeavyQueue.Arn
                  - !GetAtt QuickQueue.Arn
                  - !GetAtt EventsQueue.Arn
              - Effect: Allow
                Action:
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                  - sqs:StartMessageMoveTask
                Resource:
                  - !GetAtt DeadResults.Arn
                  - !GetAtt DeadTimers.Arn
                  - !GetAtt DeadCalls.Arn
                  - !GetAtt DeadEvents.Arn

  OrchestratorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns: [!Ref FunctionPolicy]
      Policies:
        - PolicyName: orchestrator
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - sqs:ChangeMessageVisibility
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                Resource: [!GetAtt ResultsQueue.Arn, !GetAtt TimersQueue.Arn]

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns: !If
        - HasWorkerPolicies
        - !Split [",", !Sub "${FunctionPolicy},${WorkerPolicyArns}"]
        - [!Ref FunctionPolicy]
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - sqs:ChangeMessageVisibility
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                Resource:
                  - !GetAtt CallsQueue.Arn
                  - !GetAtt HeavyQueue.Arn
                  - !GetAtt QuickQueue.Arn
                  - !GetAtt EventsQueue.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/*
              - {Effect: Deny, Action: secretsmanager:GetSecretValue, Resource: !Ref ApiKey}
              - !If
                - HasBedrockModels
                - Effect: Allow
                  Action: [bedrock:InvokeModel, bedrock:InvokeModelWithResponseStream]
                  Resource: !Split [",", !Ref BedrockModelArns]
                - !Ref AWS::NoValue
              - !If
                - HasFunctions
                - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !Split [",", !Ref FunctionArns]}
                - !Ref AWS::NoValue
              - !If
                - HasEventQueues
                - Effect: Allow
                  Action: [sqs:GetQueueUrl, sqs:SendMessage]
                  Resource: !Split [",", !Ref EventQueueArns]
                - !Ref AWS::NoValue
              - !If
                - HasNotifyBuses
                - {Effect: Allow, Action: events:PutEvents, Resource: !Split [",", !Ref NotifyBusArns]}
                - !Ref AWS::NoValue
              - !If
                - HasConnectionRoles
                - Effect: Allow
                  Action: sts:AssumeRole
                  Resource: !Split [",", !Ref ConnectionRoleArns]
                - !Ref AWS::NoValue

  SweeperRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns: [!Ref FunctionPolicy]
      Policies:
        - PolicyName: sweeper
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/by_time"}
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref Config}

  # Monitoring. Each metric that an alarm reads is billed, even when the stack is idle.

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message failed every delivery. Mend what the log names, then run convoke redrive.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      Metrics:
        - {Id: total, Expression: SUM(METRICS())}
        - Id: results
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt DeadResults.QueueName}]
        - Id: timers
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt DeadTimers.QueueName}]
        - Id: calls
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt DeadCalls.QueueName}]
        - Id: events
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt DeadEvents.QueueName}]

  BacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Messages have been waiting for three minutes. Raise MaxConcurrency, or see the errors.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 10
      EvaluationPeriods: 3
      TreatMissingData: notBreaching
      Metrics:
        - {Id: total, Expression: MAX(METRICS())}
        - Id: results
          ReturnData: false
          MetricStat:
            Period: 60
            Stat: Minimum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt ResultsQueue.QueueName}]
        - Id: timers
          ReturnData: false
          MetricStat:
            Period: 60
            Stat: Minimum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt TimersQueue.QueueName}]
        - Id: calls
          ReturnData: false
          MetricStat:
            Period: 60
            Stat: Minimum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt CallsQueue.QueueName}]
        - Id: heavy
          ReturnData: false
          MetricStat:
            Period: 60
            Stat: Minimum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt HeavyQueue.QueueName}]
        - Id: quick
          ReturnData: false
          MetricStat:
            Period: 60
            Stat: Minimum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt QuickQueue.QueueName}]
        - Id: events
          ReturnData: false
          MetricStat:
            Period: 60
            Stat: Minimum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt EventsQueue.QueueName}]

  ThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda refuses to run a function. Run convoke doctor, which checks the account's quota.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      TreatMissingData: notBreaching
      Metrics:
        - {Id: total, Expression: SUM(METRICS())}
        - Id: gateway
          ReturnData: false
          MetricStat:
            Period: 60
            Stat: Sum
            Metric:
              Namespace: AWS/Lambda
              MetricName: Throttles
              Dimensions: [{Name: FunctionName, Value: !Ref Gateway}]
        - Id: orchestrator
          ReturnData: false
          MetricStat:
            Period: 60
            Stat: Sum
            Metric:
              Namespace: AWS/Lambda
              MetricName: Throttles
              Dimensions: [{Name: FunctionName, Value: !Ref Orchestrator}]
        - Id: worker
          ReturnData: false
          MetricStat:
            Period: 60
            Stat: Sum
            Metric:
              Namespace: AWS/Lambda
              MetricName: Throttles
              Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
        - Id: heavy
          ReturnData: false
          MetricStat:
            Period: 60
            Stat: Sum
            Metric:
              Namespace: AWS/Lambda
              MetricName: Throttles
              Dimensions: [{Name: FunctionName, Value: !Ref HeavyWorker}]
        - Id: quick
          ReturnData: false
          MetricStat:
            Period: 60
            Stat: Sum
            Metric:
              Namespace: AWS/Lambda
              MetricName: Throttles
              Dimensions: [{Name: FunctionName, Value: !Ref QuickWorker}]

  ResultsAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Results wait for the orchestrator. See its errors, or raise MaxConcurrency.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt ResultsQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 300
      TreatMissingData: notBreaching

  TimersAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Timers wait for the orchestrator. See its errors, or raise MaxConcurrency.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt TimersQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 600 # A timer is set up to 3 minutes ahead.
      TreatMissingData: notBreaching

  CallsAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Calls wait for the worker. See its errors, or raise MaxConcurrency.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt CallsQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1200 # A message ages during its call, which may take 15 minutes.
      TreatMissingData: notBreaching

  EventsAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Events wait for the worker. See its errors, or raise MaxConcurrency.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt EventsQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 300
      TreatMissingData: notBreaching

  UndeliveredEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasEventSources
    Properties:
      AlarmDescription: EventBridge could not reach the events queue. Each message here says why.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt UndeliveredEvents.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  # A function that reports a failed message has not failed in Lambda's eyes.
  LoggedErrors:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref Logs
      FilterPattern: '{ $.level = "ERROR" }'
      MetricTransformations:
        - MetricNamespace: !Sub Convoke/${AWS::StackName}
          MetricName: LoggedErrors
          MetricValue: "1"

  ErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The API or a function keeps failing. The functions' log group says why.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      TreatMissingData: notBreaching
      Metrics:
        - {Id: total, Expression: SUM(METRICS())}
        - Id: logged
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric:
              Namespace: !Sub Convoke/${AWS::StackName}
              MetricName: LoggedErrors
        - Id: gateway
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric:
              Namespace: AWS/ApiGateway
              MetricName: 5XXError
              Dimensions: [{Name: ApiName, Value: !Ref AWS::StackName}]
        - Id: orchestrator
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric:
              Namespace: AWS/Lambda
              MetricName: Errors
              Dimensions: [{Name: FunctionName, Value: !Ref Orchestrator}]
        - Id: worker
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric:
              Namespace: AWS/Lambda
              MetricName: Errors
              Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
        - Id: heavy
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric:
              Namespace: AWS/Lambda
              MetricName: Errors
              Dimensions: [{Name: FunctionName, Value: !Ref HeavyWorker}]
        - Id: quick
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric:
              Namespace: AWS/Lambda
              MetricName: Errors
              Dimensions: [{Name: FunctionName, Value: !Ref QuickWorker}]
        - Id: sweeper
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric:
              Namespace: AWS/Lambda
              MetricName: Errors
              Dimensions: [{Name: FunctionName, Value: !Ref Sweeper}]

  SilentSweeperAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sweeper is not being run, so long waits do not end and lost work stays lost.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{Name: FunctionName, Value: !Ref Sweeper}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # Dashboards are global, and stacks in two regions may have one name.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 2, "properties": {"title": "Alarms", "alarms": [
            "${DeadLettersAlarm.Arn}", "${ErrorsAlarm.Arn}", "${SilentSweeperAlarm.Arn}",
            "${ResultsAgeAlarm.Arn}", "${TimersAgeAlarm.Arn}", "${CallsAgeAlarm.Arn}",
            "${EventsAgeAlarm.Arn}", "${BacklogAlarm.Arn}", "${ThrottlesAlarm.Arn}"]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Runs", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Convoke", "RunsStarted", "Stack", "${AWS::StackName}"],
              ["Convoke", "RunsCompleted", "Stack", "${AWS::StackName}"],
              ["Convoke", "RunsFailed", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Tokens", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Convoke", "Tokens", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Spend in USD", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Convoke", "CostUsd", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "API requests", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/ApiGateway", "Count", "ApiName", "${AWS::StackName}"],
              ["AWS/ApiGateway", "4XXError", "ApiName", "${AWS::StackName}"],
              ["AWS/ApiGateway", "5XXError", "ApiName", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "API latency, p99", "region": "${AWS::Region}", "stat": "p99", "period": 60, "metrics": [
              ["AWS/ApiGateway", "Latency", "ApiName", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Errors", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${Gateway}", {"label": "gateway"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${Orchestrator}", {"label": "orchestrator"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${Worker}", {"label": "worker"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${HeavyWorker}", {"label": "heavy"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${QuickWorker}", {"label": "quick"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${Sweeper}", {"label": "sweeper"}],
              ["Convoke/${AWS::StackName}", "LoggedErrors"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Invocations at once", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Gateway}", {"label": "gateway"}],
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Orchestrator}", {"label": "orchestrator"}],
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Worker}", {"label": "worker"}],
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${HeavyWorker}", {"label": "heavy"}],
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${QuickWorker}", {"label": "quick"}],
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Sweeper}", {"label": "sweeper"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Throttled functions", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/Lambda", "Throttles", "FunctionName", "${Gateway}", {"label": "gateway"}],
              ["AWS/Lambda", "Throttles", "FunctionName", "${Orchestrator}", {"label": "orchestrator"}],
              ["AWS/Lambda", "Throttles", "FunctionName", "${Worker}", {"label": "worker"}],
              ["AWS/Lambda", "Throttles", "FunctionName", "${HeavyWorker}", {"label": "heavy"}],
              ["AWS/Lambda", "Throttles", "FunctionName", "${QuickWorker}", {"label": "quick"}],
              ["AWS/Lambda", "Throttles", "FunctionName", "${Sweeper}", {"label": "sweeper"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Throttled table", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/DynamoDB", "ReadThrottleEvents", "TableName", "${Table}"],
              ["AWS/DynamoDB", "WriteThrottleEvents", "TableName", "${Table}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Oldest message", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${ResultsQueue.QueueName}", {"label": "results"}],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${TimersQueue.QueueName}", {"label": "timers"}],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${CallsQueue.QueueName}", {"label": "calls"}],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${HeavyQueue.QueueName}", {"label": "heavy"}],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${QuickQueue.QueueName}", {"label": "quick"}],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${EventsQueue.QueueName}", {"label": "events"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Dead letters", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadResults.QueueName}", {"label": "results"}],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadTimers.QueueName}", {"label": "timers"}],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadCalls.QueueName}", {"label": "calls"}],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadEvents.QueueName}", {"label": "events"}]]}}
        ]}

Outputs:
  Url:
    Description: The base URL of the REST API and the A2A server.
    Value: !If
      - HasBaseUrl
      - !Ref BaseUrl
      - !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v1
  ApiKeyCommand:
    Description: Prints the first key.
    Value: !Sub >-
      aws secretsmanager get-secret-value --region ${AWS::Region}
      --secret-id ${AWS::StackName}/CONVOKE_API_KEY --query SecretString --output text
  EventsQueueUrl:
    Description: The queue whose messages start runs.
    Value: !Ref EventsQueue
  DashboardName:
    Description: The CloudWatch dashboard.
    Value: !Sub ${AWS::StackName}-${AWS::Region}
  ApiId:
    Description: The REST API, for a custom domain or a web ACL. Its stage is v1.
    Value: !Ref Api
  WorkerRoleArn:
    Description: The identity that signs the calls of SigV4 connections, or assumes their roles.
    Value: !GetAtt WorkerRole.Arn
  TableName:
    Description: The table. It outlives the stack.
    Value: !Ref Table
  BucketName:
    Description: The bucket for large bodies. It outlives the stack.
    Value: !Ref Bucket
  LogGroupName:
    Description: The log group of all the functions. It outlives the stack.
    Value: !Ref Logs
