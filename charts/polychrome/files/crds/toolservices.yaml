---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toolservices.polychrome.dev
spec:
  group: polychrome.dev
  scope: Namespaced
  names:
    kind: ToolService
    listKind: ToolServiceList
    plural: toolservices
    singular: toolservice
    shortNames:
    - ts
    categories:
    - polychrome
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Healthy
      type: boolean
      jsonPath: .status.healthy
    - name: Version
      type: string
      jsonPath: .status.observedVersion
    - name: Tools
      type: integer
      jsonPath: .status.toolCount
    - name: Drifted
      type: string
      jsonPath: .status.conditions[?(@.type=="Drifted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: An MCP server, and the tools that were frozen for its version.
        required:
        - spec
        properties:
          apiVersion:
            type: string
            description: The version of this schema.
          kind:
            type: string
            description: Always `ToolService`.
          metadata:
            type: object
          spec:
            properties:
              version:
                description: 'The server''s version, and the key of the catalog: tools are frozen again
                  only when this changes. Quote it in YAML ("1.10").'
                maxLength: 255
                type: string
                x-kubernetes-validations:
                - message: must be printable ASCII, not empty and not padded
                  rule: self.matches(r'^[!-~]([ -~]*[!-~])?$')
              remotes:
                description: Where the server answers. The first that works is used.
                items:
                  properties:
                    url:
                      description: The MCP endpoint, over http or https.
                      maxLength: 2048
                      type: string
                      x-kubernetes-validations:
                      - message: must be an http:// or https:// URL with a valid host and port, and no
                          spaces
                        rule: self.matches(r'^https?://\S+$') && isURL(self) && url(self).getHostname()
                          != '' && (url(self).getPort() == '' || int(url(self).getPort()) > 0 && int(url(self).getPort())
                          < 65536)
                      - message: 'must not hold a user or password: put the credential in a Secret'
                        rule: '!self.matches(r''^[^/]*//[^/?#]*@'')'
                    transport:
                      default: streamable-http
                      description: '`streamable-http`, or `sse` for the older HTTP+SSE.'
                      enum:
                      - streamable-http
                      - sse
                      type: string
                  required:
                  - url
                  type: object
                maxItems: 8
                minItems: 1
                type: array
              serverName:
                maxLength: 255
                type: string
                description: The server's reverse-DNS identity, as in a `server.json`.
              description:
                maxLength: 4096
                type: string
                description: What the service is for. For people.
              needsApproval:
                description: Every tool needs approval.
                type: boolean
              approvalTools:
                description: Tools that need approval, whatever the server says of them.
                items:
                  type: string
                maxItems: 4000
                type: array
              defaultEnabled:
                description: Offer the tools to conversations that do not name this service.
                type: boolean
              auth:
                properties:
                  bearerSecretRef:
                    properties:
                      name:
                        description: A Secret in this namespace, labelled `polychrome.dev/credential=true`.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be lower-case letters, digits, '-' and '.', and start and end
                            with a letter or digit
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                      key:
                        description: The key in that Secret.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be letters, digits, '-', '_' and '.'
                          rule: self.matches(r'^[-._a-zA-Z0-9]+$')
                    required:
                    - name
                    - key
                    type: object
                    description: 'A token to send as `Authorization: Bearer`.'
                  oauth2:
                    properties:
                      tokenUrl:
                        description: The token endpoint. It gets the client's secret.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: must be an http:// or https:// URL with a valid host and port, and
                            no spaces
                          rule: self.matches(r'^https?://\S+$') && isURL(self) && url(self).getHostname()
                            != '' && (url(self).getPort() == '' || int(url(self).getPort()) > 0 && int(url(self).getPort())
                            < 65536)
                        - message: 'must not hold a user or password: put the credential in a Secret'
                          rule: '!self.matches(r''^[^/]*//[^/?#]*@'')'
                      clientId:
                        description: The client's id.
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must be printable ASCII, not empty and not padded
                          rule: self.matches(r'^[!-~]([ -~]*[!-~])?$')
                      clientSecretRef:
                        properties:
                          name:
                            description: A Secret in this namespace, labelled `polychrome.dev/credential=true`.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be lower-case letters, digits, '-' and '.', and start and
                                end with a letter or digit
                              rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                          key:
                            description: The key in that Secret.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be letters, digits, '-', '_' and '.'
                              rule: self.matches(r'^[-._a-zA-Z0-9]+$')
                        required:
                        - name
                        - key
                        type: object
                        description: The client's secret.
                      authMethod:
                        default: client_secret_basic
                        description: Whether the secret goes in a header or, with `client_secret_post`,
                          the body.
                        enum:
                        - client_secret_basic
                        - client_secret_post
                        type: string
                      scopes:
                        description: The scopes to ask for.
                        items:
                          type: string
                        maxItems: 64
                        type: array
                      resource:
                        maxLength: 2048
                        type: string
                        description: The server that the token is for, as in RFC 8707. With no `audience`,
                          the default is the first remote's URL. If empty, none is sent.
                      audience:
                        maxLength: 2048
                        type: string
                        description: The same, for providers that call it `audience`.
                    required:
                    - tokenUrl
                    - clientId
                    - clientSecretRef
                    type: object
                    description: Get that token by the client-credentials grant.
                type: object
                x-kubernetes-validations:
                - message: must have bearerSecretRef or oauth2, not both
                  rule: '!(has(self.bearerSecretRef) && has(self.oauth2))'
                description: How to authenticate to the remotes.
              headers:
                description: More headers to send to the remotes.
                items:
                  properties:
                    name:
                      description: The header's name.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits, '-', '_' and '.'
                        rule: self.matches(r'^[-_.a-zA-Z0-9]+$')
                      - message: is a header that the transport sets itself
                        rule: '!self.lowerAscii().matches(r''^(host|accept|accept-encoding|connection|content-.*|transfer-encoding|upgrade|te|last-event-id|mcp-.*|proxy-.*)$'')'
                    value:
                      maxLength: 4096
                      type: string
                      x-kubernetes-validations:
                      - message: must be printable ASCII, not empty and not padded
                        rule: self.matches(r'^[!-~]([ -~]*[!-~])?$')
                      description: Its value, if that is no secret.
                    secretRef:
                      properties:
                        name:
                          description: A Secret in this namespace, labelled `polychrome.dev/credential=true`.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be lower-case letters, digits, '-' and '.', and start and end
                              with a letter or digit
                            rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        key:
                          description: The key in that Secret.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be letters, digits, '-', '_' and '.'
                            rule: self.matches(r'^[-._a-zA-Z0-9]+$')
                      required:
                      - name
                      - key
                      type: object
                      description: Where its whole value is kept.
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: must have either value or secretRef
                    rule: has(self.value) != has(self.secretRef)
                  - message: 'this header carries a credential: put it in a Secret, and use secretRef'
                    rule: '!has(self.value) || !(self.name.lowerAscii() in [''authorization'', ''cookie'',
                      ''x-api-key'', ''api-key''])'
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: must not name a header twice
                  rule: self.all(a, self.exists_one(b, a.name.lowerAscii() == b.name.lowerAscii()))
              tls:
                properties:
                  caConfigMapRef:
                    properties:
                      name:
                        description: A ConfigMap in this namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be lower-case letters, digits, '-' and '.', and start and end
                            with a letter or digit
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                      key:
                        description: The key in that ConfigMap.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be letters, digits, '-', '_' and '.'
                          rule: self.matches(r'^[-._a-zA-Z0-9]+$')
                    required:
                    - name
                    - key
                    type: object
                    description: PEM certificates to trust for the remotes, in place of the system's.
                  clientSecretRef:
                    properties:
                      name:
                        description: A Secret in this namespace, labelled `polychrome.dev/credential=true`.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be lower-case letters, digits, '-' and '.', and start and end
                            with a letter or digit
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - name
                    type: object
                    description: A client certificate, under the keys `tls.crt` and `tls.key`.
                type: object
                description: A private CA, and a client certificate.
              toolExpansions:
                additionalProperties:
                  type: string
                description: Synonyms and example requests, by tool name. Frozen with the version, as
                  each tool's `expansion`.
                type: object
              catalogDigests:
                additionalProperties:
                  pattern: ^sha256:[0-9a-f]{64}$
                  type: string
                description: By version, the digest of the only catalog that may be frozen for it. For
                  a version with no entry, the first list seen is frozen.
                type: object
              driftPolicy:
                default: RequireApproval
                description: 'For a tool that changed on the server: `RequireApproval`, `Block` (it is
                  not offered), or `AllowRewording` (approval, unless only its title or description changed).'
                enum:
                - RequireApproval
                - Block
                - AllowRewording
                type: string
              trustedOutput:
                description: Its results do not mark a conversation as holding untrusted content.
                type: boolean
              tools:
                additionalProperties:
                  properties:
                    disabled:
                      description: Do not offer this tool.
                      type: boolean
                    trustedDigest:
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                      description: Lifts the gates `Classifier`, `Unannotated`, `HintsRelaxed` and `UntrustedContent`
                        while the frozen tool has this digest. `polychrome trust` sets it.
                    requiredCapabilities:
                      description: For each, a caller needs the RBAC verb `use:CAPABILITY` on this service.
                      items:
                        maxLength: 63
                        pattern: ^[a-zA-Z0-9][-._a-zA-Z0-9]*$
                        type: string
                      maxItems: 16
                      type: array
                    tier:
                      enum:
                      - hot
                      - warm
                      - cold
                      type: string
                      description: 'The deadline and the budget for output: `hot` 2 s and 64 KiB, `warm`
                        (the default) 60 s and 4 MiB, `cold` 10 min and 16 MiB.'
                    maxConcurrent:
                      minimum: 1
                      type: integer
                      description: The most calls that one gateway or harness has running at once.
                      format: int64
                  type: object
                description: Settings for single tools, by name.
                type: object
              checkInterval:
                default: "60s"
                description: The time between checks of a healthy service.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 30s or 1m30s, from 1s to 24h
                  rule: self.matches(r'^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') && duration(self)
                    >= duration('1s') && duration(self) <= duration('24h')
              timeout:
                default: "10s"
                description: The limit for the whole check of one remote, all pages included.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 30s or 1m30s, from 100ms to 10m
                  rule: self.matches(r'^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') && duration(self)
                    >= duration('100ms') && duration(self) <= duration('10m')
              suspend:
                description: 'The kill switch: no checks, and no tools offered. The catalog is kept.'
                type: boolean
            required:
            - version
            - remotes
            type: object
            x-kubernetes-validations:
            - message: 'auth and headers both set Authorization: keep one'
              rule: '!has(self.auth) || !(has(self.auth.bearerSecretRef) || has(self.auth.oauth2)) ||
                !has(self.headers) || self.headers.all(h, h.name.lowerAscii() != ''authorization'')'
            description: Where the server is, and how it may be used.
          status:
            properties:
              healthy:
                type: boolean
                description: The last check connected and listed tools.
              message:
                type: string
                description: 'When something is wrong: the cause and what to do.'
              lastCheckedAt:
                format: date-time
                type: string
                description: The last check that succeeded. Writes that would move only this field share
                  a budget of two a second for the whole operator, so in a large install it lags.
              activeRemote:
                type: string
                description: The remote that answered the last check, without its query string.
              observedVersion:
                type: string
                description: The version that the catalog was frozen for.
              frozenAt:
                format: date-time
                type: string
                description: When that was.
              toolCount:
                type: integer
                description: The number of frozen tools.
                format: int64
              availableTools:
                items:
                  properties:
                    name:
                      description: The name that the server knows the tool by.
                      type: string
                    title:
                      type: string
                      description: A name for people.
                    description:
                      type: string
                      description: What the tool does, for a model.
                    inputSchema:
                      description: The JSON Schema of its arguments, as JSON text.
                      type: string
                    outputSchema:
                      type: string
                      description: The JSON Schema of its structured result, as JSON text.
                    readOnly:
                      description: Declared to change nothing.
                      type: boolean
                    destructive:
                      description: Declared destructive, or not declared to be anything else.
                      type: boolean
                    destructiveDeclared:
                      description: 'The server itself says `destructiveHint: true`.'
                      type: boolean
                    idempotent:
                      description: Declared safe to repeat.
                      type: boolean
                    openWorld:
                      description: May reach beyond the server's own data.
                      type: boolean
                    digest:
                      description: The SHA-256 of all of the above.
                      type: string
                    expansion:
                      type: string
                      description: This tool's entry in `spec.toolExpansions` when it was frozen.
                  required:
                  - name
                  - inputSchema
                  type: object
                type: array
                description: The frozen catalog, by name. It changes only with `observedVersion`. Above
                  256 KiB it is empty, and `catalogRef` says where the catalog is.
              catalogDigest:
                type: string
                description: The digest of the frozen catalog, as `spec.catalogDigests` pins it.
              catalogRef:
                properties:
                  name:
                    description: A ConfigMap in this namespace, owned by the service.
                    type: string
                  digest:
                    description: The SHA-256 of its data, which every reader checks.
                    type: string
                required:
                - name
                - digest
                type: object
                description: Where a large catalog is kept.
              gatedTools:
                items:
                  properties:
                    name:
                      description: The tool's name.
                      type: string
                    reason:
                      description: The first reason that it needs approval.
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
                description: The frozen tools that need approval.
              earlierHints:
                items:
                  description: The cautious hints that one tool had in an earlier version.
                  properties:
                    name:
                      description: The tool's name.
                      type: string
                    hints:
                      description: Of DeclaredDestructive, Destructive, NotReadOnly, NotIdempotent, OpenWorld
                        and AppOnly.
                      items:
                        type: string
                      type: array
                  required:
                  - name
                  - hints
                  type: object
                type: array
                description: Cautious hints that an earlier version had and this one lacks. They count
                  until this version is pinned, or the tool is trusted.
              appOnlyTools:
                items:
                  type: string
                type: array
                description: Frozen tools that the server has marked as meant for its own user interface.
                  They are not offered.
              taskOnlyTools:
                items:
                  type: string
                type: array
                description: Frozen tools that the server runs only as MCP tasks, which Polychrome does
                  not start. They are not offered.
              drift:
                properties:
                  added:
                    description: New on the server, and not offered.
                    items:
                      type: string
                    type: array
                  changed:
                    description: No longer as they were frozen.
                    items:
                      type: string
                    type: array
                  reworded:
                    description: Those of `changed` with only a new title or description.
                    items:
                      type: string
                    type: array
                  removed:
                    description: No longer listed by the server.
                    items:
                      type: string
                    type: array
                  liveDigest:
                    description: The digest of the catalog that the server lists now.
                    type: string
                required:
                - liveDigest
                type: object
                description: How the server's tools differ from the frozen ones, if they do.
              liveRef:
                properties:
                  name:
                    description: A ConfigMap in this namespace, owned by the service.
                    type: string
                  digest:
                    description: The SHA-256 of its data, which every reader checks.
                    type: string
                required:
                - name
                - digest
                type: object
                description: Where the server's tools are kept while they differ, for review.
              classifier:
                type: string
                description: The model that judges tools. One with no verdict yet needs approval.
              verdictsRef:
                properties:
                  name:
                    description: A ConfigMap in this namespace, owned by the service.
                    type: string
                  digest:
                    description: The SHA-256 of its data, which every reader checks.
                    type: string
                required:
                - name
                - digest
                type: object
                description: Where a model's verdicts are kept.
              rejectedTools:
                items:
                  properties:
                    name:
                      description: The tool's name, or its place in the list if it has none.
                      type: string
                    reason:
                      description: What is wrong with it.
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
                description: Tools that were left out when the catalog was frozen.
              conditions:
                description: '`Ready`: healthy, and the catalog is the one for `spec.version`. `Drifted`:
                  the server''s tools differ from the frozen ones. `Classified`: the model classifier,
                  if there is one, has judged every tool.'
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one CamelCase word.
                      type: string
                    message:
                      description: The cause and what to do, for people.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The `metadata.generation` that this was worked out for.
                      format: int64
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                default: -1
                description: The `metadata.generation` that was last checked; -1 before the first.
                type: integer
                format: int64
              lastHandledRefresh:
                type: string
                description: The `polychrome.dev/refresh` annotation as of the last check.
            type: object
            description: The server's health and frozen catalog.
            default:
              observedGeneration: -1
