name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      id-token: write  # for keyless signing
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check the tag, and name what is published
        run: |
          version="${GITHUB_REF_NAME#v}"
          if ! grep -qxF "appVersion: $version" manifests/chart/Chart.yaml; then
            echo "::error::The tag $GITHUB_REF_NAME is not this commit's version."
            exit 1
          fi
          {
            echo "VERSION=$version"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
            echo "CHARTS=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          } >>"$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
          sbom: true
          push: true
      - name: Sign the image, then publish and sign a chart that points at it
        shell: bash
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          cosign sign --yes "$IMAGE@$DIGEST"
          sed -i "s|^  repository: .*|  repository: $IMAGE|" manifests/chart/values.yaml
          helm package manifests/chart
          helm push "rebalancer-$VERSION.tgz" "oci://$CHARTS" 2>&1 | tee pushed.txt
          chart_digest=$(sed -n 's/^Digest: //p' pushed.txt)
          cosign sign --yes "$CHARTS/rebalancer@$chart_digest"
