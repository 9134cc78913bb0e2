name: perfgate
description: >-
  Fails if a change makes a kernel slower, wrong or broken. On a workflow_run event it runs no kernel, and posts the
  results of the run that finished.

inputs:
  args:
    description: Options for `perfgate ci`, such as -k 'cpu/*'. Quotes group words; nothing is expanded.
    default: ""
  name:
    description: Tells this job's comment and result from those of other jobs.
    default: ""
  packages:
    description: More arguments for `pip install`, for what the references import.
    default: ""

outputs:
  passed:
    description: true or false.
    value: ${{ steps.gate.outputs.passed }}
  exit-code:
    description: The exit code of `perfgate ci`.
    value: ${{ steps.gate.outputs.exit-code }}
  summary:
    description: The verdict in one line.
    value: ${{ steps.gate.outputs.summary }}

runs:
  using: composite
  steps:
    - id: install
      name: Install perfgate
      shell: bash
      env:
        NAME: ${{ inputs.name }}
        PACKAGES: ${{ inputs.packages }}
      run: |
        # Without -I, Python would import modules from the checkout.
        if ! python3 -I -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
          echo "::error::perfgate needs python3 to be 3.11 or newer; run actions/setup-python before this action"
          exit 3
        fi
        home="$RUNNER_TEMP/perfgate"
        mkdir -p "$home"
        printf '%s' "$PACKAGES" | xargs --no-run-if-empty printf '%s\0' > "$home/words" || exit 2
        mapfile -d '' packages < "$home/words"

        # The driver's CUDA version chooses the CuPy extra; with no driver there is none.
        cuda=$(nvidia-smi 2>/dev/null | sed -n 's/.*CUDA.* Version: *\([0-9]*\).*/\1/p' | head -n 1) || true
        case "$cuda" in
          "") extra="" ;;
          12) extra="[cuda12]" ;;
          *) extra="[cuda13]" ;;
        esac
        python3 -I -m venv "$home/venv"
        # By path: on package indexes the name belongs to another tool.
        "$home/venv/bin/pip" install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH$extra" "${packages[@]}"

        # A name may hold characters that cache keys and artifact names may not.
        label="$GITHUB_JOB-$(printf '%s' "$NAME" | sha256sum | cut -c 1-8)"
        {
          echo "cache=${PERFGATE_CACHE:-$home/cache}"
          echo "key=perfgate-$RUNNER_OS-$RUNNER_ARCH-$label-"
          echo "artifact=perfgate-result-$label"
        } >> "$GITHUB_OUTPUT"

    - id: restore
      name: Restore builds
      if: github.event_name != 'workflow_run'
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.install.outputs.cache }}
        key: ${{ steps.install.outputs.key }}
        restore-keys: ${{ steps.install.outputs.key }}

    - id: gate
      name: Run the gate
      if: github.event_name != 'workflow_run'
      shell: bash
      env:
        ARGS: ${{ inputs.args }}
        NAME: ${{ inputs.name }}
        GITHUB_TOKEN: ${{ github.token }}
        PERFGATE_CACHE: ${{ steps.install.outputs.cache }}
      run: |
        home="$RUNNER_TEMP/perfgate"
        rm -f "$home/result.json"
        printf '%s' "$ARGS" | xargs --no-run-if-empty printf '%s\0' > "$home/words" || exit 2
        mapfile -d '' args < "$home/words"
        exec "$home/venv/bin/perfgate" ci ${NAME:+"--name=$NAME"} -o "$home/result.json" "${args[@]}"

    # The next three steps also follow a failed gate, and cannot change its verdict.
    - id: upload
      name: Upload the result
      if: ${{ !cancelled() && (steps.gate.outcome == 'success' || steps.gate.outcome == 'failure') }}
      continue-on-error: true
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ steps.install.outputs.artifact }}
        path: ${{ runner.temp }}/perfgate/result.json
        if-no-files-found: ignore
        overwrite: true

    - id: builds
      name: Look for new builds
      if: ${{ !cancelled() && (steps.gate.outcome == 'success' || steps.gate.outcome == 'failure') }}
      continue-on-error: true
      shell: bash
      env:
        CACHE: ${{ steps.install.outputs.cache }}
        PREFIX: ${{ steps.install.outputs.key }}
        RESTORED: ${{ steps.restore.outputs.cache-matched-key }}
      run: |
        # GitHub never replaces a cache, so each state gets a key of its own.
        [ -d "$CACHE/builds" ] || exit 0
        key="$PREFIX$(find "$CACHE/builds" -type f -exec sha256sum {} + | sort | sha256sum | cut -c 1-16)"
        [ "$key" = "$RESTORED" ] || echo "key=$key" >> "$GITHUB_OUTPUT"

    - id: save
      name: Save builds
      if: ${{ !cancelled() && steps.builds.outputs.key }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.install.outputs.cache }}
        key: ${{ steps.builds.outputs.key }}

    - id: download
      name: Download the results
      if: github.event_name == 'workflow_run'
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: perfgate-result-*
        path: ${{ runner.temp }}/perfgate-results
        run-id: ${{ github.event.workflow_run.id }}
        github-token: ${{ github.token }}

    - id: post
      name: Post the results
      if: github.event_name == 'workflow_run'
      shell: bash
      env:
        NAME: ${{ inputs.name }}
        GITHUB_TOKEN: ${{ github.token }}
      run: |
        # A lone artifact is unpacked without a folder of its own.
        shopt -s nullglob globstar
        results=("$RUNNER_TEMP"/perfgate-results/**/result.json)
        if [ "${#results[@]}" = 0 ]; then
          echo "::notice::The gate left no result to post"
          exit 0
        fi
        exec "$RUNNER_TEMP/perfgate/venv/bin/perfgate" report --post ${NAME:+"--name=$NAME"} "${results[@]}"
