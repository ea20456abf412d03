# Makes a registry with one package for each package manager, the user's settings that name it as
# their mirror, and a project that needs those packages.
set -eu
put() { mkdir -p "$(dirname "$1")" && cat >"$1"; }
site=http://registry.test
registry=$HOME/registry
repo=$PWD
mkdir -p "$HOME/run" "$HOME/build" "$registry/pip/answer" "$registry/cargo" "$registry/go/example.com/answer/@v"
cd "$HOME/build"

echo '{ "name": "answer", "version": "1.0.0" }' | put package/package.json
echo 'module.exports = 42' | put package/index.js
tar czf "$registry/answer.tgz" package
put "$registry/npm/answer" <<END
{ "name": "answer", "dist-tags": { "latest": "1.0.0" },
  "versions": { "1.0.0": { "name": "answer", "version": "1.0.0", "dist": { "tarball": "$site/answer.tgz" } } } }
END
printf 'registry=%s/npm/\n//registry.test/:_authToken=dummy\n' $site | put "$HOME/.npmrc"
put "$repo/package.json" <<'END'
{ "dependencies": { "answer": "1" }, "scripts": { "test": "node -e 'assert.equal(require(`answer`), 42)'" } }
END

echo 'ANSWER = 42' | put answer.py
printf 'Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n' | put answer-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' | put answer-1.0.dist-info/WHEEL
put answer-1.0.dist-info/RECORD </dev/null
python3 -m zipfile -c "$registry/pip/answer/answer-1.0-py3-none-any.whl" answer.py answer-1.0.dist-info
printf '[global]\nindex-url = %s/pip/\ntrusted-host = registry.test\n' $site | put "$HOME/.config/pip/pip.conf"

printf '[package]\nname = "answer"\nversion = "1.0.0"\nedition = "2021"\n' | put answer-1.0.0/Cargo.toml
echo 'pub const ANSWER: u8 = 42;' | put answer-1.0.0/src/lib.rs
tar czf "$registry/answer.crate" answer-1.0.0
sum=$(sha256sum <"$registry/answer.crate" | cut -d' ' -f1)
echo "{ \"dl\": \"$site/{crate}.crate\" }" | put "$registry/cargo/config.json"
echo "{\"name\":\"answer\",\"vers\":\"1.0.0\",\"deps\":[],\"cksum\":\"$sum\",\"features\":{}}" | put "$registry/cargo/an/sw/answer"
printf '[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+%s/cargo/"\n' $site | put "$HOME/.cargo/config.toml"
printf '[package]\nname = "shop"\nedition = "2021"\n[dependencies]\nanswer = "1"\n[workspace]\n' | put "$repo/Cargo.toml"
echo '#[test] fn it() { assert_eq!(answer::ANSWER, 42) }' | put "$repo/src/lib.rs"

versions=$registry/go/example.com/answer/@v
echo 'module example.com/answer' | put example.com/answer@v1.0.0/go.mod
printf 'package answer\nconst Answer = 42\n' | put example.com/answer@v1.0.0/answer.go
python3 -c 'import glob, sys, zipfile; z = zipfile.ZipFile(sys.argv[1], "w"); [z.write(it) for it in glob.glob("example.com/*/*")]; z.close()' "$versions/v1.0.0.zip"
cp example.com/answer@v1.0.0/go.mod "$versions/v1.0.0.mod"
echo '{ "Version": "v1.0.0" }' >"$versions/v1.0.0.info"
printf 'GOPROXY=%s/go\nGOSUMDB=off\n' $site | put "$HOME/.config/go/env"
printf 'module shop\ngo 1.19\nrequire example.com/answer v1.0.0\n' | put "$repo/go.mod"
put "$repo/shop_test.go" <<'END'
package shop
import ("testing"; "example.com/answer")
func TestIt(t *testing.T) { if answer.Answer != 42 { t.Fail() } }
END

parent='<groupId>example</groupId><artifactId>answer</artifactId><version>1</version>'
model='<modelVersion>4.0.0</modelVersion><packaging>pom</packaging>'
echo "<project>$model$parent</project>" | put "$registry/maven/example/answer/1/answer-1.pom"
echo "<project>$model<parent>$parent<relativePath/></parent><artifactId>shop</artifactId></project>" | put "$repo/pom.xml"
echo '--settings .mvn/settings.xml' | put "$repo/.mvn/maven.config"
put "$repo/.mvn/settings.xml" <<END
<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>$site/maven</url></mirror></mirrors></settings>
END

cd "$repo"
printf 'node_modules\n.venv\ntarget\n' >.gitignore
git add -A
git -c user.name=Ann -c user.email=ann@example.com commit -qm first
