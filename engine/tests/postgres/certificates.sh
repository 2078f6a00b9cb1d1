#!/usr/bin/env bash
# Makes the certificates of the TLS tests, in a folder of .ci/postgres.
set -euo pipefail
umask 022

# issue NAME ISSUER COMMON_NAME [EXTENSION...] makes NAME.key, and NAME.crt with its issuer's chain.
# With no extension it is of version 1.
issue() {
    local name=$1 issuer=$2 subject=/CN=$3 signer=(-CA "$2.crt" -CAkey "$2.key")
    shift 3
    if [[ $name == "$issuer" ]]; then signer=(-key "$name.key"); fi
    # shellcheck disable=SC2086 # The algorithm is several words.
    openssl req -new -newkey ${algorithm:-ec -pkeyopt ec_paramgen_curve:P-256} -nodes \
        -subj "$subject" -keyout "$name.key" -out request
    if (($# == 0)) && [[ $(openssl req -help 2>&1) == *x509v1* ]]; then
        openssl req -x509v1 -config /dev/null -in request "${signer[@]}" -days 30 -out "$name.crt"
    elif (($# == 0)); then
        openssl x509 -req -in request "${signer[@]}" -days 30 -out "$name.crt"
    else
        openssl x509 -req -in request "${signer[@]}" -days "${days:-30}" -out "$name.crt" \
            -extfile <(printf '%s\n' "$@")
    fi
    if (($# == 0)); then [[ $(openssl x509 -text -in "$name.crt") == *'Version: 1 '* ]]; fi
    if [[ $issuer != "$name" && $issuer != *root ]]; then cat "$issuer.crt" >>"$name.crt"; fi
}

authority=basicConstraints=critical,CA:TRUE
issue modern root other.test subjectAltName=DNS:db.test,IP:127.0.0.1
issue version-1 root db.test
algorithm=rsa:2048 issue self-signed self-signed db.test $authority
issue self-signed-1 self-signed-1 db.test
algorithm=rsa:2048 issue middle root middle $authority,pathlen:0
issue chained middle db.test
issue wildcard root '*.db.test'
issue client root app

issue false-root false-root root $authority
issue forged false-root db.test
issue under-leaf modern db.test
issue under-version-1 version-1 db.test
issue deep middle deep $authority
issue too-deep deep db.test
issue limited root limited $authority 'nameConstraints=permitted;DNS:elsewhere.test'
issue outside-limit limited db.test
issue no-signing root no-signing $authority keyUsage=digitalSignature
issue under-no-signing no-signing db.test
issue for-clients root db.test extendedKeyUsage=clientAuth
days=-1 issue expired root db.test basicConstraints=CA:FALSE
days=-1 issue lapsed root lapsed $authority
issue under-lapsed lapsed db.test
days=-1 issue lapsed-root lapsed-root lapsed-root $authority
issue under-lapsed-root lapsed-root db.test subjectAltName=DNS:db.test
chown --reference . ./*.key
