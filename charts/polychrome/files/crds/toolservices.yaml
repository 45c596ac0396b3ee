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
            description: Where the server is, and how it may be used.
            properties:
              version:
                description: Your label for the catalog, usually the server's version. Tools are frozen
                  again only when this changes. Quote it in YAML ("1.10").
                maxLength: 255
                type: string
                x-kubernetes-validations:
                - message: must be printable ASCII, not empty and not padded
                  rule: self.matches(r'^[!-~]([ -~]*[!-~])?$')
              remotes:
                description: The server's endpoints. The first that works is used.
                items:
                  description: A URL and transport at which the MCP server is reached.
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
                      description: '`streamable-http`, or `sse` for the older HTTP+SSE transport.'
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
                description: What the service is for, for people to read.
              needsApproval:
                description: Require approval for every tool.
                type: boolean
              approvalTools:
                description: Tools that need approval, whatever their hints say.
                items:
                  type: string
                maxItems: 4000
                type: array
              defaultEnabled:
                description: Offer the tools to every conversation, even one that does not enable this
                  service.
                type: boolean
              features:
                description: What to freeze and serve besides the tools. A feature that you add takes
                  effect with the next version. One that you remove is withdrawn at once.
                items:
                  enum:
                  - Instructions
                  - Prompts
                  - Resources
                  type: string
                maxItems: 3
                type: array
              auth:
                description: How to authenticate to the remotes.
                properties:
                  bearerSecretRef:
                    description: 'The Secret and key that hold a token to send as `Authorization: Bearer`.'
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
                  oauth2:
                    description: Get the bearer token through the OAuth 2 client-credentials grant.
                    properties:
                      tokenUrl:
                        description: The token endpoint. The client secret is sent there.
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
                        description: The client ID.
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must be printable ASCII, not empty and not padded
                          rule: self.matches(r'^[!-~]([ -~]*[!-~])?$')
                      clientSecretRef:
                        description: The Secret and key that hold the client secret.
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
                      authMethod:
                        default: client_secret_basic
                        description: 'How the client secret is sent: in a header (`client_secret_basic`)
                          or in the body (`client_secret_post`).'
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
                        description: The server that the token is for, as in RFC 8707. Unless `audience`
                          is set, the default is the first remote's URL. An empty string omits the parameter.
                      audience:
                        maxLength: 2048
                        type: string
                        description: The server that the token is for, for providers that expect an `audience`
                          parameter.
                    required:
                    - tokenUrl
                    - clientId
                    - clientSecretRef
                    type: object
                type: object
                x-kubernetes-validations:
                - message: must have bearerSecretRef or oauth2, not both
                  rule: '!(has(self.bearerSecretRef) && has(self.oauth2))'
              userAuth:
                description: Send each call as the person who makes it. `auth` and secret `headers` are
                  then used only to list the tools.
                properties:
                  tokenExchange:
                    description: For a server that trusts the company's issuer.
                    properties:
                      clientId:
                        description: A client that the issuer lets exchange tokens.
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must be printable ASCII, not empty and not padded
                          rule: self.matches(r'^[!-~]([ -~]*[!-~])?$')
                      clientSecretRef:
                        description: The Secret and key that hold that client's secret.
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
                      audience:
                        maxLength: 2048
                        minLength: 1
                        type: string
                        description: The server that the new token is for. Without it, the first remote's
                          URL is sent as the `resource`.
                      scopes:
                        description: The scopes to ask for.
                        items:
                          maxLength: 512
                          pattern: ^[!#-\[\]-~]+$
                          type: string
                        maxItems: 64
                        type: array
                    required:
                    - clientId
                    - clientSecretRef
                    type: object
                  oauth:
                    description: For a server with its own sign-in.
                    properties:
                      issuer:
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
                        description: 'The authorization server. Default: the one that the MCP server names.'
                      clientId:
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must be printable ASCII, not empty and not padded
                          rule: self.matches(r'^[!-~]([ -~]*[!-~])?$')
                        description: A client that is registered there. Without it, one is registered.
                      clientSecretRef:
                        description: The Secret and key that hold that client's secret.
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
                      scopes:
                        description: 'The scopes to ask for. Default: those that the MCP server names.'
                        items:
                          maxLength: 512
                          pattern: ^[!#-\[\]-~]+$
                          type: string
                        maxItems: 64
                        type: array
                    type: object
                    x-kubernetes-validations:
                    - message: clientId needs the issuer at which it is registered
                      rule: '!has(self.clientId) || has(self.issuer)'
                    - message: clientSecretRef needs clientId
                      rule: '!has(self.clientSecretRef) || has(self.clientId)'
                type: object
                x-kubernetes-validations:
                - message: must have tokenExchange or oauth, not both
                  rule: has(self.tokenExchange) != has(self.oauth)
              headers:
                description: Extra HTTP headers to send to the remotes.
                items:
                  description: An HTTP header to send to the remotes.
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
                      description: The header's value, if it is not secret.
                    secretRef:
                      description: The Secret and key that hold the header's whole value.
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
                description: A private CA, and a client certificate.
                properties:
                  caConfigMapRef:
                    description: PEM certificates to trust for the remotes, instead of the system's CAs.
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
                  clientSecretRef:
                    description: A Secret that holds a client certificate, under the keys `tls.crt` and
                      `tls.key`.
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
                type: object
              toolExpansions:
                additionalProperties:
                  type: string
                description: Synonyms and example requests that help searches, by tool name. They are
                  frozen with the version, as each tool's `expansion`.
                type: object
              catalogDigests:
                additionalProperties:
                  pattern: ^sha256:[0-9a-f]{64}$
                  type: string
                description: Pins, by version. A pinned version freezes only a list of tools that has
                  this digest. A version with no pin freezes the first list that the operator sees.
                type: object
              historyLimit:
                default: 10
                description: How many versions to keep for a rollback, including the current one.
                maximum: 50
                minimum: 1
                type: integer
                format: int64
              driftPolicy:
                default: RequireApproval
                description: What happens to a tool that changed on the server. With `RequireApproval`
                  it needs approval. With `Block` it is not offered. With `AllowRewording` it needs approval
                  unless only its title or description changed.
                enum:
                - RequireApproval
                - Block
                - AllowRewording
                type: string
              trustedOutput:
                description: Results from this service never taint a conversation.
                type: boolean
              tools:
                additionalProperties:
                  description: Settings for one tool.
                  properties:
                    disabled:
                      description: Do not offer this tool.
                      type: boolean
                    trustedDigest:
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                      description: While the frozen tool has this digest, lifts the gates `Classifier`,
                        `Unannotated` and `HintsRelaxed`, and also `UntrustedContent` unless `readOnly`
                        is true. `polychrome trust` sets it.
                    readOnly:
                      type: boolean
                      description: A reviewer's hint that the tool changes nothing, in place of the server's.
                        `false` always counts. `true` counts only while `trustedDigest` matches and the
                        tool has not drifted, and never for a tool that the server declares destructive.
                    openWorld:
                      type: boolean
                      description: A reviewer's hint that the tool may deal with outside parties, in place
                        of the server's. `true` always counts. `false` counts only while `trustedDigest`
                        matches and the tool has not drifted.
                    requiredCapabilities:
                      description: For each capability listed, a caller needs the RBAC verb `use:CAPABILITY`
                        on this service.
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
                      description: 'The call''s deadline and result size limit: `hot` is 2 s and 64 KiB,
                        `warm` (the default) is 60 s and 4 MiB, and `cold` is 10 min and 16 MiB.'
                    maxConcurrent:
                      minimum: 1
                      type: integer
                      description: The most calls to this tool that one gateway or harness runs at once.
                      format: int64
                  type: object
                description: Settings for individual tools, by name.
                type: object
              rules:
                description: Rules that allow, hold or deny a call by its arguments, in any order.
                items:
                  description: A condition on a call, and what happens to a call that meets it.
                  properties:
                    name:
                      description: The rule's name in audit events and messages.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    tools:
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                      description: Tool names as the server gives them, or globs such as `git_*`. An `Allow`
                        rule requires this. Otherwise the default is every tool.
                    when:
                      maxLength: 2048
                      minLength: 1
                      type: string
                      description: 'A CEL expression that the call must satisfy. Default: always.'
                    action:
                      description: '`Deny` blocks the call. `RequireApproval` holds it for a signature.
                        `Allow` lets it run without one. If several rules match, that is also their precedence.'
                      enum:
                      - Allow
                      - RequireApproval
                      - Deny
                      type: string
                    limit:
                      description: 'For `Allow`: past this many calls by a caller, the rule does not match.'
                      properties:
                        calls:
                          description: The number of calls.
                          maximum: 10000
                          minimum: 1
                          type: integer
                          format: int64
                        per:
                          description: The length of the sliding window, such as `1h`.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration with a unit, such as 30s, 1m30s or 24h, from 1s
                              to 744h
                            rule: self.matches(r'^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') && duration(self)
                              >= duration('1s') && duration(self) <= duration('744h')
                      required:
                      - calls
                      - per
                      type: object
                    approvers:
                      description: 'For `RequireApproval`: who must sign. Default: any one approver.'
                      properties:
                        group:
                          maxLength: 63
                          pattern: ^[a-zA-Z0-9]([-._a-zA-Z0-9]*[a-zA-Z0-9])?$
                          type: string
                          description: 'Only ToolApprovers with this in `spec.groups` count. Default:
                            all.'
                        count:
                          default: 1
                          description: How many different people must sign.
                          maximum: 8
                          minimum: 1
                          type: integer
                          format: int64
                        excludeCaller:
                          description: The person who made the call does not count.
                          type: boolean
                      type: object
                    message:
                      maxLength: 1024
                      type: string
                      description: 'For `Deny`: what the agent is told.'
                  required:
                  - name
                  - action
                  type: object
                  x-kubernetes-validations:
                  - message: an Allow rule must name its tools
                    rule: self.action != 'Allow' || has(self.tools)
                  - message: only an Allow rule takes limit
                    rule: self.action == 'Allow' || !has(self.limit)
                  - message: only a RequireApproval rule takes approvers
                    rule: self.action == 'RequireApproval' || !has(self.approvers)
                  - message: only a Deny rule takes message
                    rule: self.action == 'Deny' || !has(self.message)
                maxItems: 64
                type: array
                x-kubernetes-validations:
                - message: two rules have the same name
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
                - message: 'the rules may have 64 globs in all: list tools by name instead'
                  rule: 'self.map(r, has(r.tools) ? size(r.tools.filter(t, t.matches(''[*?[]''))) : 0).sum()
                    <= 64'
              recordArguments:
                default: Approved
                description: 'Whose arguments the ledger keeps, redacted and cut to a limit: calls that
                  a person approved or denied (`Approved`), those and all writes (`Writes`), `All` or
                  `None`.'
                enum:
                - Approved
                - Writes
                - All
                - None
                type: string
              checkInterval:
                default: "60s"
                description: The time between checks of a healthy service.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 30s, 1m30s or 24h, from 1s to 24h
                  rule: self.matches(r'^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') && duration(self)
                    >= duration('1s') && duration(self) <= duration('24h')
              timeout:
                default: "10s"
                description: The time limit for checking one remote, including all pages of its tool list.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 30s, 1m30s or 24h, from 100ms to 10m
                  rule: self.matches(r'^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') && duration(self)
                    >= duration('100ms') && duration(self) <= duration('10m')
              suspend:
                description: Stop checking the service and offering its tools. The catalog is kept.
                type: boolean
            required:
            - version
            - remotes
            type: object
            x-kubernetes-validations:
            - message: 'auth and headers both set Authorization: keep one'
              rule: '!has(self.auth) || !(has(self.auth.bearerSecretRef) || has(self.auth.oauth2)) ||
                !has(self.headers) || self.headers.all(h, h.name.lowerAscii() != ''authorization'')'
          status:
            description: The server's health and frozen catalog.
            properties:
              healthy:
                type: boolean
                description: Whether the last check connected and listed tools.
              message:
                type: string
                description: The cause and the remedy, when something is wrong.
              lastCheckedAt:
                format: date-time
                type: string
                description: When a check last succeeded. Writes that change only this field are limited
                  to two a second across all services, so the field lags in a large install.
              activeRemote:
                type: string
                description: The remote that answered the last check, without its query string.
              observedVersion:
                type: string
                description: The version that the catalog was frozen for.
              frozenAt:
                format: date-time
                type: string
                description: When the catalog was frozen.
              toolCount:
                type: integer
                description: The number of frozen tools.
                format: int64
              availableTools:
                items:
                  description: The definition of one tool, as it is frozen.
                  properties:
                    name:
                      description: The tool's name on its server.
                      type: string
                    title:
                      type: string
                      description: A display name.
                    description:
                      type: string
                      description: What the tool does, for a model to read.
                    inputSchema:
                      description: The JSON Schema of the tool's arguments, as JSON text.
                      type: string
                    outputSchema:
                      type: string
                      description: The JSON Schema of the tool's structured result, as JSON text.
                    readOnly:
                      description: The server declares that the tool changes nothing.
                      type: boolean
                    destructive:
                      description: The server declares the tool destructive, or declares it neither read-only
                        nor non-destructive.
                      type: boolean
                    destructiveDeclared:
                      description: 'The server explicitly sets `destructiveHint: true`.'
                      type: boolean
                    idempotent:
                      description: The server declares that a call is safe to repeat.
                      type: boolean
                    openWorld:
                      description: The tool may deal with outside parties, as a web search does.
                      type: boolean
                    digest:
                      description: The SHA-256 digest of the tool's name, title, description, schemas
                        and hints.
                      type: string
                    expansion:
                      type: string
                      description: This tool's entry in `spec.toolExpansions` when it was frozen.
                  required:
                  - name
                  - inputSchema
                  type: object
                type: array
                description: The frozen catalog, sorted by name. It changes only with `observedVersion`.
                  A catalog above 256 KiB is stored under `catalogRef` instead, and this list is empty.
              availableFeatures:
                items:
                  description: A server's instructions, a prompt or a resource template, as it is frozen.
                  properties:
                    feature:
                      description: The entry of `spec.features` that it belongs to.
                      enum:
                      - Instructions
                      - Prompts
                      - Resources
                      type: string
                    name:
                      description: A prompt's name, or a template's `uriTemplate`. `Resources` also has
                        an entry with no name, which says that the server's resources may be listed and
                        read.
                      type: string
                    definition:
                      description: What an agent is given, as JSON text.
                      type: string
                    digest:
                      description: The SHA-256 digest of the feature and the definition.
                      type: string
                  required:
                  - feature
                  - definition
                  type: object
                type: array
                description: The frozen instructions, prompts and resource templates. They are part of
                  the catalog, so a large one has them under `catalogRef` instead.
              serverFeatures:
                items:
                  enum:
                  - Instructions
                  - Prompts
                  - Resources
                  type: string
                type: array
                description: The features that the server has, whether or not the spec names them.
              catalogDigest:
                type: string
                description: The digest of the frozen catalog. Copy it to `spec.catalogDigests` to pin
                  the version.
              catalogRef:
                description: The ConfigMap that holds a large catalog.
                properties:
                  name:
                    description: A ConfigMap in this namespace, owned by the service.
                    type: string
                  digest:
                    description: The SHA-256 digest of the ConfigMap's data. Every reader verifies it.
                    type: string
                required:
                - name
                - digest
                type: object
              history:
                items:
                  description: A version that was frozen, and the ConfigMap that holds its catalog.
                  properties:
                    version:
                      description: The version.
                      maxLength: 255
                      type: string
                    catalogDigest:
                      description: The digest of the catalog that was frozen for it.
                      type: string
                    frozenAt:
                      format: date-time
                      type: string
                      description: When it was first frozen.
                    toolCount:
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                      description: The number of its tools.
                      format: int64
                    catalogRef:
                      description: The ConfigMap that holds the catalog, unless it could not be written.
                      properties:
                        name:
                          description: A ConfigMap in this namespace, owned by the service.
                          type: string
                        digest:
                          description: The SHA-256 digest of the ConfigMap's data. Every reader verifies
                            it.
                          type: string
                      required:
                      - name
                      - digest
                      type: object
                    appOnlyDigest:
                      type: string
                      description: The digest of the names of its app-only tools, if it has any.
                    hintsRelaxed:
                      description: It relaxed an earlier version's hints, and had not been pinned.
                      type: boolean
                    restored:
                      description: This entry came from the `polychrome.dev/history` annotation. The catalog's
                        digest is computed again before it is used.
                      type: boolean
                  required:
                  - version
                  - catalogDigest
                  type: object
                type: array
                description: The versions that were frozen, starting with the current one. Setting `spec.version`
                  to one of them brings its catalog back.
              gatedTools:
                items:
                  description: A tool that needs approval.
                  properties:
                    name:
                      description: The tool's name.
                      type: string
                    reason:
                      description: The first reason why the tool needs approval.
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
                      description: Any of DeclaredDestructive, Destructive, NotReadOnly, NotIdempotent,
                        OpenWorld and AppOnly.
                      items:
                        type: string
                      type: array
                  required:
                  - name
                  - hints
                  type: object
                type: array
                description: Cautious hints that an earlier version had and this version lacks. They still
                  apply until this version is pinned, or the tool is trusted.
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
                description: How the server's tools differ from the frozen ones, if they do.
                properties:
                  added:
                    description: Tools that are new on the server. They are not offered.
                    items:
                      type: string
                    type: array
                  changed:
                    description: Tools that differ from their frozen definitions.
                    items:
                      type: string
                    type: array
                  reworded:
                    description: The tools in `changed` that differ only in title or description.
                    items:
                      type: string
                    type: array
                  removed:
                    description: Tools that the server no longer lists.
                    items:
                      type: string
                    type: array
                  features:
                    description: The changes in `spec.features`.
                    properties:
                      added:
                        description: Those that are new. They are not served.
                        items:
                          type: string
                        type: array
                      changed:
                        description: Those that differ. A prompt is withheld, and others are served as
                          frozen.
                        items:
                          type: string
                        type: array
                      removed:
                        description: Those that are gone. A prompt or template is withheld.
                        items:
                          type: string
                        type: array
                    type: object
                  liveDigest:
                    description: The digest of the tools that the server lists now.
                    type: string
                required:
                - liveDigest
                type: object
              liveRef:
                description: The ConfigMap that holds the server's current tools for review, while they
                  differ from the catalog.
                properties:
                  name:
                    description: A ConfigMap in this namespace, owned by the service.
                    type: string
                  digest:
                    description: The SHA-256 digest of the ConfigMap's data. Every reader verifies it.
                    type: string
                required:
                - name
                - digest
                type: object
              classifier:
                type: string
                description: The model that classifies tools. A tool needs approval until the model has
                  classified it.
              verdictsRef:
                description: The ConfigMap that holds the model's classifications.
                properties:
                  name:
                    description: A ConfigMap in this namespace, owned by the service.
                    type: string
                  digest:
                    description: The SHA-256 digest of the ConfigMap's data. Every reader verifies it.
                    type: string
                required:
                - name
                - digest
                type: object
              rejectedTools:
                items:
                  description: A tool, prompt or template that was left out of the catalog, and why.
                  properties:
                    name:
                      description: The tool's name, or its position in the list if it has no name.
                      type: string
                    reason:
                      description: Why the tool was rejected.
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
                description: The tools, prompts and templates that were left out of the catalog.
              conditions:
                description: '`Ready`: the service is healthy, and the catalog is frozen for `spec.version`.
                  `Drifted`: the server''s tools differ from the frozen ones. `Classified`: the model
                  classifier, if there is one, has classified every tool. `RulesValid`: every rule compiles,
                  if there are rules.'
                items:
                  description: A standard Kubernetes status condition.
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether the condition is true.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one CamelCase word.
                      type: string
                    message:
                      description: The cause and the remedy, for people to read.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The `metadata.generation` that the condition was computed for.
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
                description: The `metadata.generation` that was last checked, or -1 before the first check.
                type: integer
                format: int64
              lastHandledRefresh:
                type: string
                description: The `polychrome.dev/refresh` annotation as of the last check.
            type: object
            default:
              observedGeneration: -1
