---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toolapprovals.polychrome.dev
spec:
  group: polychrome.dev
  scope: Namespaced
  names:
    kind: ToolApproval
    listKind: ToolApprovalList
    plural: toolapprovals
    singular: toolapproval
    categories:
    - polychrome
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Service
      type: string
      jsonPath: .spec.service
    - name: Tool
      type: string
      jsonPath: .spec.tool
    - name: Reason
      type: string
      jsonPath: .spec.reasons[0]
    - name: Caller
      type: string
      jsonPath: .spec.caller
    - name: Approver
      type: string
      jsonPath: .status.decision.approver
    - name: Any-Arguments-Until
      type: string
      jsonPath: .status.decision.anyArgumentsUntil
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Expires
      type: string
      jsonPath: .spec.expiresAt
      priority: 1
    - name: Arguments
      type: string
      jsonPath: .spec.arguments
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: A call of a gated tool that waits for a person's signature.
        required:
        - spec
        properties:
          apiVersion:
            type: string
            description: The version of this schema.
          kind:
            type: string
            description: Always `ToolApproval`.
          metadata:
            type: object
          spec:
            properties:
              caller:
                description: Who calls, as Kubernetes knows them.
                type: string
              delegation:
                items:
                  type: string
                type: array
                description: The sub-agents through which the caller's right was handed, in order.
              conversation:
                type: string
                description: The conversation, if the call named one.
              service:
                description: The ToolService.
                type: string
              serviceUid:
                description: Its uid.
                type: string
              version:
                description: The version that is frozen.
                type: string
              remotes:
                description: Where the call may go, without query strings.
                items:
                  type: string
                type: array
              routeDigest:
                description: The digest of its remotes, auth, headers and tls.
                type: string
              tool:
                description: The tool, as its server names it.
                type: string
              toolDigest:
                description: The digest of the tool as it is frozen.
                type: string
              liveDigest:
                description: The digest of the tool as the server lists it now.
                type: string
              reasons:
                description: Why the call needs approval.
                items:
                  type: string
                type: array
              arguments:
                description: The exact arguments, as JSON text in ASCII.
                maxLength: 262144
                type: string
              prompt:
                type: string
                description: The model classifier's wording of the question.
              expiresAt:
                description: After this, the request and its decision lapse.
                format: date-time
                type: string
            required:
            - caller
            - service
            - serviceUid
            - version
            - remotes
            - routeDigest
            - tool
            - toolDigest
            - liveDigest
            - reasons
            - arguments
            - expiresAt
            type: object
            description: The call. It cannot be edited.
          status:
            properties:
              phase:
                default: Pending
                description: Pending, Approved, Denied, Used or Expired. It authorizes nothing.
                type: string
              decision:
                properties:
                  verdict:
                    description: '`Approved` or `Denied`.'
                    enum:
                    - Approved
                    - Denied
                    type: string
                  approver:
                    description: The ToolApprover whose key signed.
                    type: string
                  anyArgumentsUntil:
                    format: date-time
                    type: string
                    description: If set, it approves any number of calls, with any arguments, until then.
                  signature:
                    description: An OpenSSH signature over the object's identity, its spec and the above.
                    maxLength: 16384
                    type: string
                required:
                - verdict
                - approver
                type: object
                description: '`polychrome approve` and `deny` set it.'
              usedBy:
                maxLength: 64
                type: string
                description: The id of the one call that it let through.
            type: object
            description: The decision, and whether it was used.
            default:
              phase: Pending
        x-kubernetes-validations:
        - rule: self.spec == oldSelf.spec
          message: a request cannot be edited
        - rule: '!has(oldSelf.status.usedBy) || has(self.status.usedBy) && self.status.usedBy == oldSelf.status.usedBy'
          message: an approval that was used stays used
        - rule: '!has(oldSelf.status.decision) || has(self.status.decision) && (self.status.decision ==
            oldSelf.status.decision || self.status.decision.verdict == ''Denied'')'
          message: a decision can be replaced only by a denial
