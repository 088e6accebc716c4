name: Release

on:
  push:
    tags: ['v*']

permissions: {}

defaults:
  run:
    # Named, it runs with pipefail.
    shell: bash

jobs:
  names:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      contents: read
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Compare the tag with the versions
        id: names
        run: |
          # An image's tag cannot hold SemVer's +BUILD.
          if [[ ! $GITHUB_REF_NAME =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]; then
            echo "::error::The tag must be like v1.2.3 or v1.2.3-rc.1, and is $GITHUB_REF_NAME"
            exit 1
          fi
          version=${GITHUB_REF_NAME#v}
          agree() {
            [[ $2 == "$version" ]] && return
            echo "::error::The tag is $GITHUB_REF_NAME, but $1 is $2"
            exit 1
          }
          chart=$(helm show chart infra/helm/certrotor)
          agree 'version in package.json' "$(node -p 'require("./package.json").version')"
          agree 'version in Chart.yaml' "$(sed -n 's/^version: //p' <<<"$chart")"
          agree 'appVersion in Chart.yaml' "$(sed -n 's/^appVersion: //p' <<<"$chart")"
          {
            echo "version=$version"
            echo "image=ghcr.io/${GITHUB_REPOSITORY,,}"
          } >>"$GITHUB_OUTPUT"

  test:
    needs: names
    uses: ./.github/workflows/ci.yml
    permissions:
      contents: read

  # Dependencies run here, so this job can neither publish nor sign.
  build:
    needs: names
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    env:
      VERSION: ${{ needs.names.outputs.version }}
      IMAGE: ${{ needs.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: '24'
          package-manager-cache: false
      - name: Pack the chart, with the release's image as its default
        id: pack-chart
        run: |
          chart=infra/helm/certrotor
          sed -i "s|^  repository: certrotor\$|  repository: $IMAGE|" "$chart/values.yaml"
          echo "sources: [$GITHUB_SERVER_URL/$GITHUB_REPOSITORY]" >>"$chart/Chart.yaml"
          cp LICENSE "$chart"
          helm package "$chart" --destination release/chart
      - name: Pack the package
        id: pack-package
        run: |
          npm ci --ignore-scripts
          # npm refuses provenance that names another repository than the package does.
          npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
          mkdir -p release/package
          npm pack --pack-destination release/package
      - name: Start the image as a pod would
        run: |
          docker build --file infra/Dockerfile --tag candidate .
          [[ $(docker run --rm --read-only --cap-drop ALL --network none candidate --version) == "$VERSION" ]]
      - uses: actions/upload-artifact@v7
        with:
          name: release
          path: release
          if-no-files-found: error

  # First, because it depends on a setting at npm. If that is wrong, nothing else is out yet.
  package:
    needs: [names, test, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: release
          path: release
      - uses: actions/setup-node@v5
        with:
          node-version: '24'
          package-manager-cache: false
      # npm signs in by this job's identity, and then adds provenance by itself.
      - name: Publish the package
        id: publish-package
        env:
          CHANNEL: ${{ contains(needs.names.outputs.version, '-') && 'next' || 'latest' }}
        run: |
          package=$(tar -xOf release/package/*.tgz package/package.json |
            node -p 'const p = JSON.parse(fs.readFileSync(0)); p.name + "@" + p.version')
          if [[ $(npm view "$package" version 2>/dev/null) ]]; then
            echo "::notice::$package is on npm already"
            exit
          fi
          npm publish ./release/package/*.tgz --access public --tag "$CHANNEL" || {
            echo "::error::npm did not take $package. See 'The first release' in docs/development/releasing.md"
            exit 1
          }

  image:
    needs: [names, package]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-buildx-action@v4
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      # No emulator is needed, since the Dockerfile's last stage runs nothing.
      - uses: docker/build-push-action@v7
        id: push
        with:
          context: .
          file: infra/Dockerfile
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ needs.names.outputs.image }}:${{ needs.names.outputs.version }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
            org.opencontainers.image.version=${{ needs.names.outputs.version }}
      - uses: actions/attest-build-provenance@v4
        with:
          subject-name: ${{ needs.names.outputs.image }}
          subject-digest: ${{ steps.push.outputs.digest }}
          push-to-registry: true
          create-storage-record: false

  chart:
    needs: [names, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      packages: write
      id-token: write
      attestations: write
    env:
      CHARTS: ${{ needs.names.outputs.image }}/charts
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: release
          path: release
      # Helm and the attestation both read Docker's login.
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Push the chart
        id: push-chart
        run: |
          helm push release/chart/*.tgz "oci://$CHARTS" 2>&1 | tee pushed.txt
          digest=$(grep -oP '^Digest: \Ksha256:[0-9a-f]{64}' pushed.txt)
          echo "digest=$digest" >>"$GITHUB_OUTPUT"
      - uses: actions/attest-build-provenance@v4
        with:
          subject-name: ${{ env.CHARTS }}/certrotor
          subject-digest: ${{ steps.push-chart.outputs.digest }}
          push-to-registry: true
          create-storage-record: false
